use criterion::Criterion;
use forward_models::{
    AnySampler, BuiltIn, Design, Geometry, Hapke, HapkeSettings, Imis, Noise, Plain,
    RefineSettings, Refiner, Shkuratov, ShkuratovSettings, SimulationNoise, SimulationSettings,
    TestModel, simulate,
};
use run_control::Silent;

const NOISE: f64 = 3e-3;

fn goniometer() -> Vec<Geometry> {
    let geometry = |i: u32| {
        [5 + i / 24 * 25, i % 8 * 10, i / 8 % 3 * 90]
            .map(f64::from)
            .into()
    };
    (0..72).map(geometry).collect()
}

pub fn benches(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("forward-models");
    let hapke = BuiltIn::from(Hapke::new(goniometer(), HapkeSettings::default()).unwrap());
    let shkuratov = Shkuratov::new(goniometer(), ShkuratovSettings::default());
    let noisy = SimulationSettings {
        noise: SimulationNoise::Absolute(NOISE),
        ..SimulationSettings::default()
    };
    for model in [&hapke, &shkuratov.unwrap().into(), &TestModel.into()] {
        group.bench_function(format!("simulate_{}", model.name()), |bencher| {
            bencher.iter(|| simulate(model, 10_000, &noisy, &Silent).unwrap())
        });
    }
    for design in [Design::Sobol, Design::LatinHypercube] {
        group.bench_function(design.name(), |bencher| {
            bencher.iter(|| design.points(100_000, 6, 0).unwrap())
        });
    }

    for (model, count, sampler) in [
        (&hapke, 3, AnySampler::Adaptive),
        (&TestModel.into(), 16, AnySampler::Adaptive),
        (&hapke, 16, AnySampler::Imis(Imis::default())),
        (&hapke, 16, AnySampler::Plain(Plain::default())),
    ] {
        let data = simulate(model, count, &noisy, &Silent).unwrap();
        let settings = RefineSettings {
            sampler,
            model_error: Some(0.0),
            ..RefineSettings::default()
        };
        let refiner = Refiner::new(model, settings).unwrap();
        let refine = || refiner.refine(data.y(), Noise::Uniform(NOISE), &|_| Ok(None));
        group.bench_function(format!("{}_{}", sampler.name(), model.name()), |bencher| {
            bencher.iter(|| refine().unwrap())
        });
    }
}
