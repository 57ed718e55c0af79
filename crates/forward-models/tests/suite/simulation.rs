use forward_models::run_control::{Cancelled, Progress, Silent};
use forward_models::{
    Design, Error, ForwardModel, FunctionModel, Simulation, SimulationNoise, SimulationSettings,
    TestModel, evaluate, simulate,
};

use crate::support::{mean_and_sd, on_threads};

const DESIGNS: [Design; 3] = [Design::Sobol, Design::LatinHypercube, Design::Random];

fn run(model: &dyn ForwardModel, n: usize, noise: SimulationNoise) -> Result<Simulation, Error> {
    let settings = SimulationSettings {
        noise,
        ..SimulationSettings::default()
    };
    simulate(model, n, &settings, &Silent)
}

#[test]
fn sobol_and_latin_hypercube_put_one_point_in_each_slice() {
    let (count, dimension) = (4096, 70);
    for design in [Design::Sobol, Design::LatinHypercube] {
        let points = design.points(count, dimension, 3).unwrap();
        for axis in 0..dimension {
            let values = points[axis..].iter().step_by(dimension);
            let mut slices: Vec<usize> = values.map(|x| (x * count as f64) as usize).collect();
            slices.sort_unstable();
            assert!(slices.into_iter().eq(0..count), "{design:?} {axis}");
        }
    }
}

#[test]
fn every_design_is_unbiased_and_sobol_is_far_more_even() {
    let scatter = DESIGNS.map(|design| {
        let integrals: Vec<f64> = (0..40)
            .map(|seed| {
                let points = design.points(4096, 6, seed).unwrap();
                let product = |x: &[f64]| x.iter().map(|x| 0.5 + x).product::<f64>();
                points.chunks(6).map(product).sum::<f64>() / 4096.0
            })
            .collect();
        let (mean, sd) = mean_and_sd(&integrals);
        assert!(sd > 0.0 && (mean - 1.0).abs() < 4.0 * sd / 40f64.sqrt());
        sd
    });
    assert!(scatter[0] < scatter[2] / 20.0 && scatter[1] < scatter[2] / 1.5);
}

#[test]
fn noise_is_gaussian_with_the_given_size() {
    let per_band: Vec<f64> = (1..=9).map(|band| 0.01 * f64::from(band)).collect();
    for noise in [
        SimulationNoise::Absolute(0.02),
        SimulationNoise::PerBand(per_band),
        SimulationNoise::Relative(0.05),
    ] {
        let simulation = run(&TestModel, 20_000, noise.clone()).unwrap();
        let exact = evaluate(&TestModel, simulation.x()).unwrap();
        let noisy = simulation.into_parts().1;
        let standardise = |(i, (noisy, exact)): (usize, (&f64, &f64))| match &noise {
            SimulationNoise::PerBand(sds) => (noisy - exact) / sds[i % 9],
            SimulationNoise::Relative(share) => (noisy - exact) / (share * exact.abs()),
            _ => (noisy - exact) / 0.02,
        };
        let z: Vec<f64> = (noisy.iter().zip(&exact).enumerate().map(standardise)).collect();
        let (mean, sd) = mean_and_sd(&z);
        let kurtosis = z.iter().map(|z| z.powi(4)).sum::<f64>() / z.len() as f64;
        assert!(mean.abs() < 0.01 && (sd - 1.0).abs() < 0.01 && (kurtosis - 3.0).abs() < 0.1);
        for lag in [1, 8, 9] {
            let product: f64 = z.iter().zip(&z[lag..]).map(|(a, b)| a * b).sum();
            assert!((product / z.len() as f64).abs() < 0.01);
        }
    }
}

#[test]
fn threads_change_no_bit() {
    for design in DESIGNS {
        let settings = SimulationSettings {
            design,
            noise: SimulationNoise::Relative(0.01),
            seed: 5,
        };
        let run = || simulate(&TestModel, 5000, &settings, &Silent).unwrap();
        assert_eq!(on_threads(1, run), on_threads(2, run));
    }
}

#[test]
fn points_without_a_value_are_left_out() {
    let root = |low, high| FunctionModel::new(vec![[low, high]], 1, |x, y| y[0] = x[0].sqrt());
    let simulation = run(&root(-1.0, 1.0).unwrap(), 2048, SimulationNoise::None).unwrap();
    assert_eq!(simulation.n_dropped(), 1024);
    let (x, y) = simulation.into_parts();
    assert_eq!((x.len(), y.len()), (1024, 1024));
    assert!((x.iter().zip(y)).all(|(x, y)| (2.0 * x - 1.0 - y * y).abs() < 1e-12));
    let nowhere = run(&root(-2.0, -1.0).unwrap(), 10, SimulationNoise::None);
    assert!(matches!(nowhere, Err(Error::NothingSimulated(10))));
}

#[test]
fn failures_are_typed() {
    let failing = FunctionModel::batched(vec![[0.0, 1.0]], 1, |_, _| Err(std::fmt::Error.into()));
    let outcome = run(&failing.unwrap(), 10, SimulationNoise::None);
    assert!(matches!(outcome, Err(Error::Model(source)) if source.is::<std::fmt::Error>()));
    assert!(run(&TestModel, 10, SimulationNoise::Absolute(-1.0)).is_err());
    assert!(run(&TestModel, 10, SimulationNoise::PerBand(vec![0.1; 3])).is_err());
    let huge = run(&TestModel, usize::MAX / 2, SimulationNoise::None);
    assert!(matches!(huge, Err(Error::TooLarge { .. })));
    let cancel = |_: Progress| Err(Cancelled);
    let cancelled = simulate(&TestModel, 10, &SimulationSettings::default(), &cancel);
    assert!(matches!(cancelled, Err(Error::Cancelled(_))));
    let empty = run(&TestModel, 0, SimulationNoise::None).unwrap();
    assert_eq!(empty.y().shape(), (9, 0));
}
