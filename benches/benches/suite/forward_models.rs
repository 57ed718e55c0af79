use forward_models::{
    AnySampler, BuiltIn, Design, Geometry, Hapke, HapkeSettings, Imis, Noise, Plain,
    RefineSettings, Refiner, Shkuratov, ShkuratovSettings, SimulationNoise, SimulationSettings,
    TestModel, simulate,
};
use run_control::Silent;

use crate::timer::Timer;

const NOISE: f64 = 3e-3;

fn goniometer() -> Vec<Geometry> {
    let geometry = |i: u32| {
        [5 + i / 24 * 25, i % 8 * 10, i / 8 % 3 * 90]
            .map(f64::from)
            .into()
    };
    (0..72).map(geometry).collect()
}

pub fn benches(timer: &mut Timer) {
    let hapke = BuiltIn::from(Hapke::new(goniometer(), HapkeSettings::default()).unwrap());
    let shkuratov = Shkuratov::new(goniometer(), ShkuratovSettings::default());
    let noisy = SimulationSettings {
        noise: SimulationNoise::Absolute(NOISE),
        ..SimulationSettings::default()
    };
    for model in [&hapke, &shkuratov.unwrap().into(), &TestModel.into()] {
        timer.time(format!("simulate_{}", model.name()), || {
            simulate(model, 10_000, &noisy, &Silent).unwrap()
        });
    }
    for design in [Design::Sobol, Design::LatinHypercube] {
        timer.time(design.name(), || design.points(100_000, 6, 0).unwrap());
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
        timer.time(format!("{}_{}", sampler.name(), model.name()), || {
            refine().unwrap()
        });
    }
}
