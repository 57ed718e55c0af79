//! `gllim regress`

use std::path::{Path, PathBuf};

use clap::Args;
use gllim::faer::MatRef;
use gllim::gp::{PointSource, Regression, RegressionSettings};
use gllim::inverse_problem::numbered;
use gllim::kernels::Kernel;
use gllim::select::{Algorithm, AnySelector};
use gllim::sparse_gp::{self, Blocks, VisitBlock};
use gllim_io::{AtomicFile, Field, Role, RowReader, Rows, Side, TableLayout, TableWriter, Wanted};

use super::{Context, block_rows, check_paths, read_all, say_left_out};
use crate::Outcome;
use crate::console::Console;
use crate::options::{AlgorithmParser, KernelOptions, Reading, SelectorOptions, naming_options};
use crate::text::{abridged, aligned, count, destination, grouped, short};

const EXAMPLES: &str = "Examples:
  gllim regress table.csv --target y -o model.gllim
  gllim predict new.csv --trained model.gllim -o predictions.csv
  Both at once, with 200 points:
    gllim regress table.csv --target y -m 200 --predict new.csv --predictions predictions.csv
  More rows, later:
    gllim regress more.csv --resume model.gllim -o model.gllim";

/// Fit a sparse Gaussian process to a table, and score it on held-out rows
#[derive(Args)]
#[command(after_help = EXAMPLES, allow_negative_numbers = true)]
pub struct Regress {
    /// The table, with one sample in each row; its columns need no scaling, and rows with gaps
    /// are left out
    file: PathBuf,
    /// The columns to predict
    #[arg(
        long,
        value_name = "NAMES",
        value_delimiter = ',',
        required_unless_present = "resume"
    )]
    target: Vec<String>,
    /// The columns to predict from [default: every other numeric one]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    columns: Vec<String>,
    /// The model file to write
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also predict the rows of this table
    #[arg(long, value_name = "FILE")]
    predict: Option<PathBuf>,
    /// Where those means and sds go: .csv, .tsv, .json, .npz or .npy [default: standard output]
    #[arg(long, value_name = "FILE", requires = "predict")]
    predictions: Option<PathBuf>,
    /// Add the rows to this model, with its kernel and noise held
    #[arg(long, value_name = "FILE", conflicts_with_all = ["Fitting", "SelectorOptions", "KernelOptions"])]
    resume: Option<PathBuf>,
    #[command(flatten)]
    fitting: Fitting,
    #[command(flatten)]
    selector: SelectorOptions,
    #[command(flatten)]
    kernel: KernelOptions,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Args)]
#[command(next_help_heading = "Fitting")]
struct Fitting {
    /// What chooses the points [default: rp-cholesky, then gradient steps; -m is 512]
    #[arg(short, long, value_name = "NAME", value_parser = AlgorithmParser)]
    algorithm: Option<Algorithm>,
    /// Use the kernel's variance and lengthscales as they are given
    #[arg(long, requires = "lengthscale")]
    hold_kernel: bool,
    /// The standard deviation of the noise [default: fitted, for each target]
    #[arg(long, value_name = "SD")]
    noise: Option<f64>,
    /// Skip the held-out scores, and the second fit that they take
    #[arg(long)]
    no_score: bool,
}

/// A table whose rows hold the inputs, then the targets. It is opened again for each pass.
struct Training<'a> {
    open: &'a dyn Fn() -> Outcome<RowReader>,
    unread: Option<RowReader>,
    /// The rows of a pipe, which can be read only once.
    kept: Option<Rows>,
    inputs: usize,
    /// The inputs' and the targets' names.
    names: Vec<String>,
    /// Is told, once, of the rows that are left out.
    console: Option<&'a Console>,
}

impl Blocks for Training<'_> {
    fn for_each_block(&mut self, visit: &mut VisitBlock<'_>) -> Result<(), sparse_gp::Error> {
        let width = self.names.len();
        let (mut total, mut used, mut gaps) = (0, 0, vec![0; width]);
        let mut visit_rows = |rows: &Rows| {
            for row in rows.values.chunks(width) {
                (gaps.iter_mut().zip(row))
                    .for_each(|(gaps, v)| *gaps += usize::from(!v.is_finite()));
            }
            let (places, values) = whole_rows(rows, width);
            (total, used) = (total + rows.len, used + places.len());
            let whole = MatRef::from_column_major_slice(&values, width, places.len());
            let (x, y) = whole.split_at_row(self.inputs);
            if places.is_empty() {
                Ok(())
            } else {
                visit(x, y)
            }
        };
        if let Some(rows) = &self.kept {
            visit_rows(rows)?;
        } else {
            let reader = self.unread.take().map_or_else(self.open, Ok);
            let mut reader = reader.map_err(sparse_gp::Error::Source)?;
            while let Some(rows) = reader
                .next_block(4 * block_rows(width))
                .map_err(|error| sparse_gp::Error::Source(error.into()))?
            {
                visit_rows(&rows)?;
            }
        }
        let worst = gaps.iter().zip(&self.names).max_by_key(|(gaps, _)| **gaps);
        if let Some((gaps, name)) = worst.filter(|_| used < total) {
            let (left_out, total, gaps) =
                (grouped(total - used), count(total, "row"), grouped(*gaps));
            let found =
                format!("a value is missing in {left_out} of {total} ({gaps} under {name:?})");
            if used == 0 {
                let advice = "choose other --columns, or name that one in --labels";
                return Err(sparse_gp::Error::Source(
                    format!("{found}: {advice}").into(),
                ));
            } else if let Some(console) = self.console.take() {
                console.warn(format_args!("warning: {found}, and those are left out"));
            }
        }
        Ok(())
    }
}

/// The places of the rows that are finite throughout, and their values.
fn whole_rows(rows: &Rows, width: usize) -> (Vec<usize>, Vec<f64>) {
    let rows = rows.values.chunks(width).enumerate();
    let (places, whole): (_, Vec<_>) =
        (rows.filter(|(_, row)| row.iter().all(|value| value.is_finite()))).unzip();
    (places, whole.concat())
}

impl Regress {
    pub fn run(self, context: &Context) -> Outcome {
        let predictions = self.predictions.as_deref().unwrap_or(Path::new("-"));
        let outputs = [self.output.as_deref(), self.predictions.as_deref()];
        check_paths(&outputs, &[Some(&self.file), self.predict.as_deref()])?;
        check_paths(&outputs[1..], &[self.resume.as_deref()])?;
        if self.resume.is_some() && self.output.is_none() && self.predict.is_none() {
            return Err("--resume needs -o for the updated model, or --predict".into());
        }
        if let Some(path) = self.predict.as_deref().filter(|path| *path != "-") {
            // Not only after the fit, which may be long.
            path.metadata()
                .map_err(|error| format!("{}: {error}", path.display()))?;
        }
        let file = self.output.as_deref().map(AtomicFile::create).transpose()?;
        let regression = self.fit(context).map_err(naming_options)?;
        let mut lines = describe_regression(&regression)?;
        if let Some((file, path)) = file.zip(self.output.as_deref()) {
            file.finish(&gllim_io::regression_to_bytes(&regression)?)?;
            lines.push(format!("Wrote {}", destination(path)));
        }
        context.console.say(lines.join("\n"));
        match &self.predict {
            Some(file) => predict_table(&regression, [file, predictions], &self.reading, context),
            None => Ok(()),
        }
    }

    fn fit(&self, context: &Context) -> Outcome<Regression> {
        let resumed = self
            .resume
            .as_deref()
            .map(gllim_io::load_regression)
            .transpose()?;
        let (mut reader, inputs) = self.open(resumed.as_ref(), context, true)?;
        say_left_out(std::slice::from_ref(&reader), context.console);
        let names = reader.value_names();
        let is_pipe = !self.file.is_file() && resumed.is_none();
        let kept = is_pipe
            .then(|| read_all(&mut reader, context.console))
            .transpose()?;
        let open = || Ok(self.open(None, context, false)?.0);
        let unnamed = || {
            [
                numbered('x', inputs),
                numbered('y', reader.width() - inputs),
            ]
            .concat()
        };
        let mut data = Training {
            names: names.clone().unwrap_or_else(unnamed),
            console: Some(context.console),
            open: &open,
            unread: Some(reader),
            kept,
            inputs,
        };
        context.console.busy("reading");
        if let Some(mut regression) = resumed {
            data.for_each_block(&mut |x, y| regression.update(x, y, context.console))?;
            return Ok(regression);
        }
        let mut regression = self
            .settings(context.seed)?
            .fit(&mut data, context.console)?;
        if let Some(names) = names {
            regression.set_names(
                Some(names[..inputs].to_vec()),
                Some(names[inputs..].to_vec()),
            )?;
        }
        Ok(regression)
    }

    fn settings(&self, seed: u64) -> Outcome<RegressionSettings> {
        let mut given = self.selector.settings();
        let m = given.m.take().unwrap_or(RegressionSettings::POINTS);
        let points = match self.fitting.algorithm {
            Some(algorithm) => {
                given.m = algorithm.settings().contains(&"m").then_some(m);
                PointSource::Selector(AnySelector::new(algorithm, given)?)
            }
            None if given == Default::default() => PointSource::Optimised,
            None => return Err("a setting of an algorithm needs --algorithm".into()),
        };
        let nothing = MatRef::from_column_major_slice(&[], 1, 0);
        let kernel = self
            .kernel
            .settings()
            .unwrap_or_default()
            .build(nothing)?
            .simplified();
        Ok(RegressionSettings {
            m,
            points,
            kernel,
            fit_kernel: !self.fitting.hold_kernel,
            noise: self.fitting.noise,
            score: !self.fitting.no_score,
            seed,
        })
    }

    /// A reader of the inputs and then the targets, and the number of inputs.
    fn open(
        &self,
        resumed: Option<&Regression>,
        context: &Context,
        is_first: bool,
    ) -> Outcome<(RowReader, usize)> {
        let known = resumed.map(column_names);
        let targets = match (&self.target[..], &known) {
            ([], Some([_, outputs])) => outputs,
            (given, _) => given,
        };
        let wanted = Wanted {
            side: Side::X,
            names: targets,
            width: None,
        };
        let mut table = match is_first {
            true => self.reading.open(&self.file, &wanted, context.console)?,
            false => gllim_io::Table::open(&self.file, &wanted, &self.reading.options())?,
        };
        let targets = table.by_name_or_number(targets)?;
        for &at in &targets {
            table.columns[at].role = Role::Label { numeric: true };
        }
        let inputs = match (&self.columns[..], &known) {
            ([], Some([inputs, _])) => table.match_columns(inputs)?,
            ([], None) => table.value_columns(),
            (names, _) => table.by_name_or_number(names)?,
        };
        if inputs.is_empty() || inputs.iter().any(|at| targets.contains(at)) {
            let file = self.file.display();
            return Err(format!(
                "{file}: there must be columns to predict from, and no target among them"
            )
            .into());
        }
        let (count, selection) = (
            inputs.len(),
            table.selection([inputs, targets].concat(), true),
        );
        Ok((table.read(selection)?, count))
    }
}

/// Of the inputs, and of the outputs.
fn column_names(regression: &Regression) -> [Vec<String>; 2] {
    let model = regression.model();
    [
        (regression.input_names()).map_or_else(|| numbered('x', model.n_inputs()), <[_]>::to_vec),
        (regression.output_names()).map_or_else(|| numbered('y', model.n_outputs()), <[_]>::to_vec),
    ]
}

/// Its size, its parameters and its held-out scores.
pub(super) fn describe_regression(regression: &Regression) -> Outcome<Vec<String>> {
    let (model, [inputs, outputs]) = (regression.model(), column_names(regression));
    let mut lines = vec![format!(
        "A sparse Gaussian process on {}, from {}",
        count(model.points().ncols(), "inducing point"),
        count(model.n_rows() as usize, "row"),
    )];
    let kernel = model.shared_kernel();
    let lengthscale = kernel
        .radial()
        .map_or_else(|| kernel.lengthscale().clone(), |radial| radial.lengthscale);
    let scales = inputs
        .iter()
        .enumerate()
        .map(|(axis, name)| format!("{name} {}", short(lengthscale.along(axis))));
    lines.push(format!(
        "Lengthscales: {}",
        abridged(&Vec::from_iter(scales))
    ));
    let mut table = vec![vec!["target".to_owned(), "noise sd".to_owned()]];
    table.extend(
        outputs
            .into_iter()
            .zip(model.noise())
            .map(|(name, sd)| vec![name, short(sd)]),
    );
    if let Some(held) = regression.held_out() {
        table[0].extend(
            [
                "held-out RMSE",
                "with random points",
                "within 90% intervals",
            ]
            .map(String::from),
        );
        for ((row, chosen), random) in table[1..].iter_mut().zip(&held.chosen).zip(&held.random) {
            row.extend([
                short(chosen.rmse),
                short(random.rmse),
                format!("{:.1}%", 100.0 * chosen.coverage),
            ]);
        }
    }
    lines.push(aligned(&table));
    let held = regression
        .held_out()
        .map(|held| format!(" Scored on {}.", count(held.rows, "held-out row")));
    lines.push(format!(
        "ELBO {}.{}",
        short(model.elbo()?),
        held.unwrap_or_default()
    ));
    Ok(lines)
}

/// Writes each target's mean and sd for each row of `file`. A row that lacks an input gets NaN.
pub(super) fn predict_table(
    regression: &Regression,
    [file, output]: [&Path; 2],
    reading: &Reading,
    context: &Context,
) -> Outcome {
    let (model, [inputs, outputs]) = (regression.model(), column_names(regression));
    let wanted = Wanted {
        side: Side::X,
        names: &inputs,
        width: Some(inputs.len()),
    };
    let table = reading.open(file, &wanted, context.console)?;
    let (grid, selection) = (
        table.grid.clone(),
        table.selection(table.match_columns(&inputs)?, true),
    );
    let mut reader = table.read(selection)?;
    let fields = outputs
        .iter()
        .flat_map(|name| ["mean", "sd"].map(|part| Field::new(format!("{name}_{part}"))));
    let layout = TableLayout {
        labels: reader.labels(),
        values: fields.collect(),
        grid,
        ..TableLayout::default()
    };
    let mut writer = TableWriter::create(output, layout)?;
    let (mut done, mut read, width) = (0, Some(0.0), 2 * outputs.len());
    while let Some(rows) = reader.next_block(block_rows(inputs.len().max(width)))? {
        let before = std::mem::replace(&mut read, reader.fraction_read());
        let (places, x) = whole_rows(&rows, inputs.len());
        let x = MatRef::from_column_major_slice(&x, inputs.len(), places.len());
        let (means, sds) = model.predict_observed(
            x,
            Some(true),
            &context.console.part("predicting", before.zip(read)),
        )?;
        let mut values = vec![f64::NAN; rows.len * width];
        for (at, (mean, sd)) in means.into_iter().zip(sds).enumerate() {
            let start = places[at / outputs.len()] * width + 2 * (at % outputs.len());
            values[start..start + 2].copy_from_slice(&[mean, sd]);
        }
        done += rows.len;
        writer.write(&Rows {
            values,
            sd: None,
            ..rows
        })?;
    }
    writer.finish()?;
    context.console.say(format_args!(
        "Wrote {} to {}",
        count(done, "prediction"),
        destination(output)
    ));
    Ok(())
}
