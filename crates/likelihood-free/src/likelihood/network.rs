//! A small neural network of the parameters, trained by Adam (Kingma and Ba 2015).
//!
//! It has two hidden layers. Its *direct* outputs are linear in the last of those. Its *shared*
//! outputs are linear in a few codes, so that many of them cost few weights. Some *free* numbers
//! do not depend on the inputs at all.

use std::f64::consts::PI;
use std::ops::Range;

use faer::{Accum, MatMut, MatRef};
use rand::seq::SliceRandom;
use run_control::{Cancelled, Observer, Stream};
use vecmath::panels::Lanes;
use vecmath::{Aligned, LANES, Simd, Vector, dense, exp, with_simd};

/// The samples that go through the network together. Every column of a batch has this length.
pub(super) const BATCH: usize = 128;
/// The vectors in a column.
pub(super) const PANELS: usize = BATCH / LANES;
const LEAST_HIDDEN: usize = 32;
/// How often a training looks at the held-back samples, and how many looks may bring no gain.
const LOOKS: usize = 24;
const PATIENCE: usize = 6;

/// How many numbers of each kind a network gives.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sizes {
    pub direct: usize,
    pub codes: usize,
    pub shared: usize,
    pub free: usize,
}

/// A batch's outputs, column by column, or the derivatives in them.
pub(super) struct Outputs<'a> {
    pub direct: &'a mut [Lanes],
    pub shared: &'a mut [Lanes],
    pub free: &'a mut [f64],
}

/// A law of the targets, given the network's outputs.
pub(super) trait Law: Send + Sync {
    fn sizes(&self) -> Sizes;

    /// Writes each sample's log density, and if asked its derivatives, which start as zeros. Those
    /// in the free numbers are summed over the batch. The outputs may be overwritten.
    fn evaluate(
        &self,
        outputs: Outputs,
        targets: &[Lanes],
        logs: &mut [Lanes],
        derivatives: Option<Outputs>,
    );

    /// Writes each sample's log likelihood, if that is not what training raises.
    fn predict(&self, outputs: Outputs, targets: &[Lanes], logs: &mut [Lanes]) {
        self.evaluate(outputs, targets, logs, None);
    }
}

/// Inputs and targets, with the held-back samples first.
#[derive(Clone, Copy)]
pub(super) struct Examples<'a> {
    pub inputs: MatRef<'a, f64>,
    pub targets: MatRef<'a, f64>,
    pub held_back: usize,
}

/// The most steps of a training, and its largest learning rate, which falls along a cosine.
#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    pub steps: usize,
    pub rate: f64,
}

/// A linear map from some columns of the activations to others.
#[derive(Debug)]
struct Layer {
    reads: Range<usize>,
    writes: Range<usize>,
    weights: Range<usize>,
}

impl Layer {
    fn matrix<'a>(&self, weights: &'a [f64]) -> MatRef<'a, f64> {
        MatRef::from_column_major_slice(
            &weights[self.weights.clone()],
            self.reads.len(),
            self.writes.len(),
        )
    }

    /// The columns that it reads, and those that it writes.
    fn split<'a>(&self, columns: &'a mut [f64]) -> [&'a mut [f64]; 2] {
        let ranges = [values_of(&self.reads), values_of(&self.writes)];
        columns
            .get_disjoint_mut(ranges)
            .expect("no layer reads what it writes")
    }
}

fn values_of(columns: &Range<usize>) -> Range<usize> {
    columns.start * BATCH..columns.end * BATCH
}

pub(super) fn as_matrix(columns: &mut [f64]) -> MatMut<'_, f64> {
    MatMut::from_column_major_slice_mut(columns, BATCH, columns.len() / BATCH)
}

/// The columns of the activations are: first hidden layer, 1, inputs, second hidden layer, direct
/// outputs, codes, 1, shared outputs. So each layer reads one range, which includes a 1.
pub(super) struct Network {
    law: Box<dyn Law>,
    layers: [Layer; 4],
    /// Those of each layer, and then the free numbers.
    weights: Vec<f64>,
}

/// Turns a batch's outputs and targets into a number for each sample.
type Finish<'a> = dyn Fn(Outputs, &[Lanes], &mut [Lanes]) + 'a;

/// Memory for one batch.
struct Scratch {
    activations: Aligned,
    /// The derivative of each hidden unit in its argument.
    slopes: Aligned,
    targets: Aligned,
    free: Vec<f64>,
    logs: [Lanes; PANELS],
}

impl Network {
    /// A network whose outputs are all 0.
    fn new(law: Box<dyn Law>, inputs: usize, rng: &mut Stream) -> Self {
        let (sizes, hidden) = (law.sizes(), LEAST_HIDDEN.max(2 * inputs));
        let second = hidden + 1 + inputs;
        let direct = second + hidden;
        let (codes, shared) = (
            direct + sizes.direct,
            direct + sizes.direct + sizes.codes + 1,
        );
        let mut count = 0;
        let layers = [
            (hidden..second, 0..hidden),
            (0..second, second..direct),
            (hidden..direct, direct..shared - 1),
            (codes..shared, shared..shared + sizes.shared),
        ]
        .map(|(reads, writes)| {
            let first = count;
            count += reads.len() * writes.len();
            Layer {
                reads,
                writes,
                weights: first..count,
            }
        });
        let mut weights = vec![0.0; count + sizes.free];
        for (layer, zero_columns) in layers.iter().zip([0, 0, sizes.direct]) {
            let random = &mut weights[layer.weights.clone()][zero_columns * layer.reads.len()..];
            vecmath::variates::fill_normal(rng, random);
            let scale = 1.0 / (layer.reads.len() as f64).sqrt();
            random.iter_mut().for_each(|weight| *weight *= scale);
        }
        Self {
            law,
            layers,
            weights,
        }
    }

    /// The network that does best on the held-back examples.
    pub fn train(
        law: Box<dyn Law>,
        examples: Examples,
        Schedule { steps, rate }: Schedule,
        rng: &mut Stream,
        observer: &dyn Observer,
    ) -> Result<Self, Cancelled> {
        let Examples {
            inputs,
            targets,
            held_back,
        } = examples;
        let mut network = Self::new(law, inputs.ncols(), rng);
        let mut scratch = network.scratch(targets.ncols());
        let mut derivatives = Aligned::zeros(scratch.activations.len());
        let mut order: Vec<usize> = (held_back..inputs.nrows()).collect();
        let (mut adam, mut position) = (Adam::new(&network.weights), order.len());
        let between_looks = steps.div_ceil(LOOKS);
        let score = |network: &Self| {
            let logs = network.run(
                inputs.subrows(0, held_back),
                targets.subrows(0, held_back),
                &|outputs, targets, logs| network.law.evaluate(outputs, targets, logs, None),
            );
            logs.iter().sum::<f64>()
        };
        let (mut best_score, mut best_look, mut best) =
            (score(&network), 0, network.weights.clone());
        for look in 1..=LOOKS {
            observer.check()?;
            for step in (look - 1) * between_looks..look * between_looks {
                let rows = [(); BATCH].map(|()| {
                    if position == order.len() {
                        order.shuffle(rng);
                        position = 0;
                    }
                    position += 1;
                    order[position - 1]
                });
                network.forward(inputs, targets, &rows, &mut scratch);
                network.backward(&mut scratch, &mut derivatives, &mut adam.gradient);
                let progress = step as f64 / (LOOKS * between_looks) as f64;
                let rate =
                    rate * (0.5 + 0.5 * (PI * progress).cos()) * (50.0 * progress + 0.1).min(1.0);
                adam.step(&mut network.weights, rate, 2.0 / between_looks as f64);
            }
            std::mem::swap(&mut network.weights, &mut adam.average);
            let found = score(&network);
            if found > best_score {
                (best_score, best_look) = (found, look);
                best.clone_from(&network.weights);
            }
            std::mem::swap(&mut network.weights, &mut adam.average);
            if look >= best_look + PATIENCE {
                break;
            }
        }
        network.weights = best;
        Ok(network)
    }

    /// The log density of each row of `targets`, given that row of `inputs`.
    pub fn log_density(&self, inputs: MatRef<f64>, targets: MatRef<f64>) -> Vec<f64> {
        self.run(inputs, targets, &|outputs, targets, logs| {
            self.law.predict(outputs, targets, logs)
        })
    }

    /// The last batch is filled up with the first rows.
    fn run(&self, inputs: MatRef<f64>, targets: MatRef<f64>, finish: &Finish) -> Vec<f64> {
        let (count, mut scratch) = (inputs.nrows(), self.scratch(targets.ncols()));
        let mut logs = Vec::with_capacity(count + BATCH);
        for first in (0..count).step_by(BATCH) {
            let rows = std::array::from_fn(|i| (first + i) % count);
            self.forward(inputs, targets, &rows, &mut scratch);
            let outputs = self.outputs(&mut scratch.activations, &mut scratch.free);
            finish(outputs, scratch.targets.as_chunks().0, &mut scratch.logs);
            logs.extend_from_slice(scratch.logs.as_flattened());
        }
        logs.truncate(count);
        logs
    }

    fn scratch(&self, targets: usize) -> Scratch {
        let [first, second, _, last] = &self.layers;
        let mut activations = Aligned::zeros(last.writes.end * BATCH);
        for ones in [first.reads.start, last.reads.end - 1] {
            activations[values_of(&(ones..ones + 1))].fill(1.0);
        }
        Scratch {
            activations,
            slopes: Aligned::zeros(second.writes.end * BATCH),
            targets: Aligned::zeros(targets * BATCH),
            free: Vec::new(),
            logs: [[0.0; LANES]; PANELS],
        }
    }

    fn outputs<'a>(&self, columns: &'a mut [f64], free: &'a mut [f64]) -> Outputs<'a> {
        let [.., third, last] = &self.layers;
        let (before, shared) = columns.split_at_mut(last.writes.start * BATCH);
        let direct = &mut before[values_of(&(third.writes.start..last.reads.start))];
        Outputs {
            direct: direct.as_chunks_mut().0,
            shared: shared.as_chunks_mut().0,
            free,
        }
    }

    fn forward(
        &self,
        inputs: MatRef<f64>,
        targets: MatRef<f64>,
        rows: &[usize; BATCH],
        scratch: &mut Scratch,
    ) {
        let first_input = (self.layers[0].reads.start + 1) * BATCH;
        gather(inputs, rows, &mut scratch.activations[first_input..]);
        gather(targets, rows, &mut scratch.targets);
        for (depth, layer) in self.layers.iter().enumerate() {
            let [read, written] = layer.split(&mut scratch.activations);
            let (read, weights) = (as_matrix(read), layer.matrix(&self.weights));
            dense::multiply(
                as_matrix(written),
                Accum::Replace,
                read.as_ref(),
                weights,
                1.0,
            );
            if depth < 2 {
                activate(written, &mut scratch.slopes[values_of(&layer.writes)]);
            }
        }
        self.weights[self.layers[3].weights.end..].clone_into(&mut scratch.free);
    }

    /// The `gradient` of the batch's summed log density, by back-propagation.
    fn backward(&self, scratch: &mut Scratch, derivatives: &mut [f64], gradient: &mut [f64]) {
        let (gradient, of_free) = gradient.split_at_mut(self.layers[3].weights.end);
        derivatives.fill(0.0);
        of_free.fill(0.0);
        let outputs = self.outputs(&mut scratch.activations, &mut scratch.free);
        let wanted = Some(self.outputs(derivatives, of_free));
        self.law.evaluate(
            outputs,
            scratch.targets.as_chunks().0,
            &mut scratch.logs,
            wanted,
        );
        for (depth, layer) in self.layers.iter().enumerate().rev() {
            let [of_read, of_written] = layer.split(derivatives);
            if depth < 2 {
                let slopes = &scratch.slopes[values_of(&layer.writes)];
                of_written
                    .iter_mut()
                    .zip(slopes)
                    .for_each(|(value, slope)| *value *= slope);
            }
            let (weights, of_written) = (layer.matrix(&self.weights), as_matrix(of_written));
            let read = as_matrix(&mut scratch.activations[values_of(&layer.reads)]);
            let out = &mut gradient[layer.weights.clone()];
            let out = MatMut::from_column_major_slice_mut(out, weights.nrows(), weights.ncols());
            dense::multiply(
                out,
                Accum::Replace,
                read.as_ref().transpose(),
                of_written.as_ref(),
                1.0,
            );
            if depth > 0 {
                dense::multiply(
                    as_matrix(of_read),
                    Accum::Add,
                    of_written.as_ref(),
                    weights.transpose(),
                    1.0,
                );
            }
        }
    }
}

fn gather(samples: MatRef<f64>, rows: &[usize; BATCH], columns: &mut [f64]) {
    for (source, column) in samples.col_iter().zip(columns.chunks_exact_mut(BATCH)) {
        for (value, &row) in column.iter_mut().zip(rows) {
            *value = source[row];
        }
    }
}

/// Replaces each v by v / (1 + exp(−v)), and writes the derivative of that to `slopes`.
fn activate(values: &mut [f64], slopes: &mut [f64]) {
    let pairs = values
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(slopes.as_chunks_mut().0);
    with_simd!(|simd| for (value, slope) in pairs {
        let (one, argument) = (simd.splat(1.0), simd.vector(*value));
        let gate = one / (one + exp(simd, -argument));
        *value = (argument * gate).to_array();
        *slope = (argument * gate).mul_add(one - gate, gate).to_array();
    });
}

/// The optimiser's state.
struct Adam {
    gradient: Vec<f64>,
    first_moments: Vec<f64>,
    second_moments: Vec<f64>,
    /// A moving average of the weights, which has less of the batches' noise.
    average: Vec<f64>,
    steps: i32,
}

impl Adam {
    fn new(weights: &[f64]) -> Self {
        let zeros = || vec![0.0; weights.len()];
        Self {
            gradient: zeros(),
            first_moments: zeros(),
            second_moments: zeros(),
            average: weights.to_vec(),
            steps: 0,
        }
    }

    /// One step uphill, after which the weights make up this share of their average.
    fn step(&mut self, weights: &mut [f64], rate: f64, share: f64) {
        const MEMORY: [f64; 2] = [0.9, 0.99];
        self.steps += 1;
        let unbiased = MEMORY.map(|memory| 1.0 - memory.powi(self.steps));
        let size = rate * unbiased[1].sqrt() / unbiased[0];
        let moments = self.first_moments.iter_mut().zip(&mut self.second_moments);
        let each = weights
            .iter_mut()
            .zip(&mut self.average)
            .zip(moments)
            .zip(&self.gradient);
        with_simd!(
            |_simd| for (((weight, average), (first, second)), gradient) in each {
                *first += (1.0 - MEMORY[0]) * (gradient - *first);
                *second += (1.0 - MEMORY[1]) * (gradient * gradient - *second);
                *weight += size * *first / (second.sqrt() + 1e-6);
                *average += share * (*weight - *average);
            }
        );
    }
}

#[cfg(test)]
pub(super) mod tests {
    use faer::Mat;

    use super::*;

    /// Holds back-propagation through a law to central differences, in every weight.
    pub fn check_gradient(law: Box<dyn Law>, targets: usize) {
        let rng = &mut run_control::stream(1, 0);
        let mut network = Network::new(law, 2, rng);
        let mut values = vec![0.0; (2 + targets) * BATCH + network.weights.len()];
        vecmath::variates::fill_normal(rng, &mut values);
        let samples = Mat::from_fn(BATCH, 2 + targets, |_, _| values.pop().unwrap());
        vecmath::add_scaled(&mut network.weights, 0.1, &values);
        let (inputs, targets) = samples.split_at_col(2);
        let evaluate = |network: &Network| {
            let mut scratch = network.scratch(targets.ncols());
            let mut derivatives = Aligned::zeros(scratch.activations.len());
            let mut gradient = vec![0.0; network.weights.len()];
            network.forward(
                inputs,
                targets,
                &std::array::from_fn(|row| row),
                &mut scratch,
            );
            network.backward(&mut scratch, &mut derivatives, &mut gradient);
            (scratch.logs.as_flattened().iter().sum::<f64>(), gradient)
        };
        for (at, slope) in evaluate(&network).1.into_iter().enumerate() {
            let [high, low, _] = [1e-5, -2e-5, 1e-5].map(|step| {
                network.weights[at] += step;
                evaluate(&network).0
            });
            let found = (high - low) / 2e-5;
            assert!(
                (found - slope).abs() < 1e-4 * (1.0 + slope.abs()),
                "weight {at}: {slope}, not {found}"
            );
        }
    }
}
