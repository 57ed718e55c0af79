//! One module of benchmarks for each crate.

mod data;
mod run_control;
mod vecmath;

fn main() {
    let criterion = &mut criterion::Criterion::default().configure_from_args();
    run_control::benches(criterion);
    vecmath::benches(criterion);
    criterion.final_summary();
}
