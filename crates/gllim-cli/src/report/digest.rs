//! What a report keeps of a run. Its size does not grow with the number of rows.

use gllim_io::{Grid, Rows};

const MOST_RESULTS: usize = 1000;
const MOST_OBSERVATIONS: usize = 200;
const LONGEST_SIDE: usize = 400;

/// Every `step`-th item offered. The step doubles whenever too many are held.
pub struct Thinned<T> {
    pub items: Vec<T>,
    pub step: usize,
    most: usize,
    offered: usize,
}

impl<T> Thinned<T> {
    fn new(most: usize) -> Self {
        Self {
            items: Vec::new(),
            step: 1,
            most,
            offered: 0,
        }
    }

    fn offer(&mut self, item: impl FnOnce() -> T) {
        if self.offered.is_multiple_of(self.step) {
            self.items.push(item());
        }
        self.offered += 1;
        if self.items.len() > self.most {
            self.items = std::mem::take(&mut self.items)
                .into_iter()
                .step_by(2)
                .collect();
            self.step *= 2;
        }
    }
}

/// One row of the result table.
pub struct ResultRow {
    pub index: usize,
    pub labels: Vec<String>,
    pub values: Vec<f64>,
}

/// An observation, and the parameters that explain it best.
pub struct Observation {
    pub result: ResultRow,
    pub y: Vec<f64>,
    pub given: Vec<f64>,
    pub best: Vec<f64>,
}

/// The results at every `step`-th sample of every `step`-th line.
pub struct Pixels {
    pub step: usize,
    pub width: usize,
    pub values: Vec<f64>,
    pub samples: usize,
}

pub struct Digest {
    pub results: Thinned<ResultRow>,
    pub observations: Thinned<Observation>,
    pub pixels: Option<Pixels>,
}

impl Digest {
    pub fn new(grid: Option<&Grid>) -> Self {
        let pixels = grid.map(|grid| {
            let step = grid.samples.max(grid.lines).div_ceil(LONGEST_SIDE);
            Pixels {
                step,
                width: grid.samples.div_ceil(step),
                values: Vec::new(),
                samples: grid.samples,
            }
        });
        Self {
            results: Thinned::new(MOST_RESULTS),
            observations: Thinned::new(MOST_OBSERVATIONS),
            pixels,
        }
    }

    /// Takes the next block: its results, its measurements `y`, its known inputs, and each row's best parameters.
    pub fn add(
        &mut self,
        results: &Rows,
        y: &[f64],
        given: &[f64],
        best: impl Fn(usize) -> Vec<f64>,
    ) {
        fn row_of<T>(all: &[T], row: usize, rows: usize) -> &[T] {
            &all[row * (all.len() / rows)..][..all.len() / rows]
        }
        for row in 0..results.len {
            let (index, values) = (
                self.results.offered,
                row_of(&results.values, row, results.len),
            );
            let result = || ResultRow {
                index,
                labels: row_of(&results.labels, row, results.len).to_vec(),
                values: values.to_vec(),
            };
            self.results.offer(result);
            // A row with no data has no fit.
            if values[0].is_finite() {
                let y = row_of(y, row, results.len);
                self.observations.offer(|| Observation {
                    result: result(),
                    y: y.to_vec(),
                    given: row_of(given, row, results.len).to_vec(),
                    best: best(row),
                });
            }
            if let Some(pixels) = &mut self.pixels
                && [index % pixels.samples, index / pixels.samples]
                    .iter()
                    .all(|at| at.is_multiple_of(pixels.step))
            {
                pixels.values.extend(values);
            }
        }
    }
}
