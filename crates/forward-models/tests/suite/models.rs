use forward_models::conformance::check_model;
use forward_models::faer::MatRef;
use forward_models::{
    BuiltIn, Error, ForwardModel, FunctionModel, Geometry, HFunction, Hapke, HapkeSettings,
    Shkuratov, ShkuratovSettings, TestModel, evaluate,
};
use serde_json::Value;

use crate::support::{at, decode, encode, geometries, hapke, numbers};

/// Each model of the reference file, with its points and values.
fn reference_cases() -> Vec<(BuiltIn, Value)> {
    let file: Value = serde_json::from_str(include_str!("../data/forward-models.json")).unwrap();
    let mut cases = vec![(TestModel.into(), file["test_model"].clone())];
    for case in file["hapke"]["cases"].as_array().unwrap() {
        let settings = HapkeSettings {
            parameters: case["x"][0].as_array().unwrap().len(),
            h_function: case["h_function"].as_str().unwrap().parse().unwrap(),
            max_roughness: case["max_roughness"].as_f64().unwrap(),
            b0: case["b0"].as_f64().unwrap(),
            h: case["h"].as_f64().unwrap(),
        };
        let model = Hapke::new(geometries(&file["hapke"]["geometries"]), settings);
        cases.push((model.unwrap().into(), case.clone()));
    }
    for case in file["shkuratov"]["cases"].as_array().unwrap() {
        let settings = ShkuratovSettings {
            scale: numbers(&case["scale"]),
            offset: numbers(&case["offset"]),
            exponent: case["exponent"].as_str().unwrap().parse().unwrap(),
        };
        let model = Shkuratov::new(geometries(&file["shkuratov"]["geometries"]), settings);
        cases.push((model.unwrap().into(), case.clone()));
    }
    cases
}

#[test]
fn built_in_models_match_the_reference_and_conform() {
    for (model, case) in reference_cases() {
        let (found, expected) = (at(&model, &numbers(&case["x"])), numbers(&case["y"]));
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(expected) {
            assert!(
                (found - expected).abs() < 1e-10,
                "{found} {expected} {case}"
            );
        }
        check_model(&model);
    }
}

#[test]
fn models_survive_serialisation_and_are_checked_again() {
    for (model, case) in reference_cases() {
        let copy: BuiltIn = decode(&encode(&model));
        let x = numbers(&case["x"]);
        assert_eq!((at(&copy, &x), copy), (at(&model, &x), model));
    }
    let text = serde_json::to_string(&hapke(HFunction::Hapke2002)).unwrap();
    let broken = text.replace("\"parameters\":6", "\"parameters\":9");
    let error = serde_json::from_str::<Hapke>(&broken).unwrap_err();
    assert!(error.to_string().contains("3, 4 or 6"));
}

#[test]
fn hapke_takes_its_limits_on_the_faces_of_the_cube() {
    let angles = [[0.0, 0.0, 0.0], [8.0, 8.0, 0.0], [30.0, 60.0, 180.0]];
    let model = Hapke::new(angles.map(Geometry::from).into(), HapkeSettings::default()).unwrap();
    for corner in 0..64 {
        let mut face = [0, 1, 2, 3, 4, 5].map(|bit| f64::from(corner >> bit & 1));
        face[2] *= 0.9;
        let inside = face.map(|x| x.clamp(1e-13, 1.0 - 1e-13));
        for (on, near) in at(&model, &face).iter().zip(at(&model, &inside)) {
            assert!((on - near).abs() < 1e-8, "{face:?}: {on} {near}");
        }
    }
}

#[test]
fn azimuths_fold() {
    let angles = [40.0, -40.0, 320.0, 400.0].map(|azimuth| Geometry::new(30.0, 50.0, azimuth));
    let hapke = Hapke::new(angles.into(), HapkeSettings::default()).unwrap();
    let shkuratov = Shkuratov::new(angles.into(), ShkuratovSettings::default()).unwrap();
    for y in [at(&hapke, &[0.4; 6]), at(&shkuratov, &[0.4; 5])] {
        assert_eq!(y, [y[0]; 4]);
    }
}

#[test]
fn shkuratov_is_continuous_at_opposition() {
    let angles = [0.0, 1e-12, 1e-9].map(|azimuth| Geometry::new(40.0, 40.0, azimuth));
    let model = Shkuratov::new(angles.into(), ShkuratovSettings::default()).unwrap();
    for y in at(&model, &[0.4; 5]) {
        assert!((y - 0.4 / 40f64.to_radians().cos()).abs() < 1e-9);
    }
}

#[test]
fn bad_settings_and_points_are_named() {
    let defaults = HapkeSettings::default();
    let refusal = |angles: [f64; 3], settings| {
        let geometries = vec![Geometry::new(0.0, 0.0, 0.0), angles.into()];
        Hapke::new(geometries, settings).unwrap_err().to_string()
    };
    assert!(refusal([10.0, 95.0, 0.0], defaults).contains("geometry 1 has emergence 95"));
    assert!(refusal([10.0, 5.0, f64::NAN], defaults).contains("azimuth NaN"));
    let max_roughness = f64::NAN;
    let settings = HapkeSettings {
        max_roughness,
        ..defaults
    };
    assert!(refusal([0.0; 3], settings).contains("max_roughness"));
    assert!(Hapke::new(Vec::new(), defaults).is_err());
    assert!(FunctionModel::new(vec![[1.0, 1.0]], 1, |_, _| ()).is_err());
    assert!(FunctionModel::new(Vec::new(), 1, |_, _| ()).is_err());

    let x = [0.5, 0.5, 0.5, 0.5, 0.5, 0.5, f64::NAN, 0.5];
    let error = evaluate(&TestModel, MatRef::from_column_major_slice(&x, 4, 2)).unwrap_err();
    assert_eq!(error.to_string(), "parameter 2 of point 1 is not finite");
    let error = evaluate(&TestModel, MatRef::from_column_major_slice(&x, 2, 4)).unwrap_err();
    assert!(matches!(error, Error::Shape { expected: 4, .. }));
}

fn product_model(slope_factor: f64) -> FunctionModel {
    let product = |x: &[f64], y: &mut [f64]| y.copy_from_slice(&[x[0] * x[1], x[0], 1.0]);
    let model = FunctionModel::new(vec![[1.0, 3.0], [-5.0, 5.0]], 3, product).unwrap();
    model.with_jacobian(move |x, slopes| {
        slopes.copy_from_slice(&[x[1], x[0] * slope_factor, 1.0, 0.0, 0.0, 0.0]);
        Ok(())
    })
}

#[test]
fn a_closure_sees_physical_units() {
    let model = product_model(1.0).with_names(["gain", "level"]).unwrap();
    assert_eq!(at(&model, &[0.5, 1.0]), [10.0, 2.0, 1.0]);
    assert_eq!(model.parameter_names(), ["gain", "level"]);
    check_model(&model);
}

#[test]
#[should_panic(expected = "Jacobian of band 0 in parameter 1")]
fn conformance_catches_a_wrong_jacobian() {
    check_model(&product_model(1.01));
}
