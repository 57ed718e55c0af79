//! Small SVG charts, styled by the page.

use std::fmt::Write as _;

use super::escape;
use crate::text::short;

const WIDTH: f64 = 360.0;
const HEIGHT: f64 = 220.0;
const LEFT: f64 = 50.0;
const RIGHT: f64 = WIDTH - 12.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = HEIGHT - 36.0;

/// The values that an axis covers.
#[derive(Clone, Copy)]
pub struct Span {
    pub low: f64,
    pub high: f64,
}

impl Span {
    /// The span of the finite `values`. It is never empty.
    pub fn of(values: impl IntoIterator<Item = f64>) -> Self {
        let finite = values.into_iter().filter(|value| value.abs() < 1e300);
        let (low, high) = finite.fold((f64::MAX, f64::MIN), |(low, high), value| {
            (low.min(value), high.max(value))
        });
        let size = low.abs().max(high.abs());
        match high - low {
            _ if low > high => Self {
                low: 0.0,
                high: 1.0,
            },
            width if width > (1e-12 * size).max(1e-300) => Self { low, high },
            _ if size < 1e-290 => Self {
                low: 0.0,
                high: 1.0,
            },
            _ => Self {
                low: low - 0.1 * size,
                high: high + 0.1 * size,
            },
        }
    }

    fn with_margin(self, share: f64) -> Self {
        let margin = share * (self.high - self.low);
        Self {
            low: self.low - margin,
            high: self.high + margin,
        }
    }

    /// Where `value` lies, from 0 at the low end to 1 at the high end.
    pub fn fraction(self, value: f64) -> f64 {
        (value - self.low) / (self.high - self.low)
    }

    /// A few round values, with their labels.
    fn ticks(self) -> impl Iterator<Item = (f64, String)> {
        let least = (self.high - self.low) / 6.0;
        let decade = 10f64.powf(least.log10().floor());
        let multiple = [1.0, 2.0, 5.0]
            .into_iter()
            .find(|multiple| multiple * decade >= least);
        let step = decade * multiple.unwrap_or(10.0);
        let decimals = (-step.log10() - 1e-9).ceil().max(0.0) as usize;
        let is_extreme = decimals > 4 || step >= 1e5;
        let steps = (self.low / step).ceil() as i64..=(self.high / step).floor() as i64;
        steps.map(move |count| {
            let value = count as f64 * step;
            (
                value,
                if is_extreme {
                    short(value)
                } else {
                    format!("{value:.decimals$}")
                },
            )
        })
    }
}

pub struct Chart {
    x: Span,
    y: Span,
    svg: String,
}

impl Chart {
    pub fn new(x: Span, y: Span, x_title: &str) -> Self {
        let mut chart = Self {
            x: x.with_margin(0.02),
            y: y.with_margin(0.05),
            svg: String::new(),
        };
        for (value, label) in chart.x.ticks() {
            let at = chart.across(value);
            chart.add(format_args!(
                r#"<path class="grid" d="M{at:.1} {TOP}V{BOTTOM}"/>"#
            ));
            chart.text(at, BOTTOM + 14.0, "middle", &label);
        }
        for (value, label) in chart.y.ticks() {
            let at = chart.up(value);
            chart.add(format_args!(
                r#"<path class="grid" d="M{LEFT} {at:.1}H{RIGHT}"/>"#
            ));
            chart.text(LEFT - 5.0, at + 3.5, "end", &label);
        }
        chart.add(format_args!(
            r#"<path class="axis" d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}"/>"#
        ));
        chart.text((LEFT + RIGHT) / 2.0, HEIGHT - 5.0, "middle", x_title);
        chart
    }

    fn add(&mut self, element: std::fmt::Arguments) {
        let _ = self.svg.write_fmt(element);
    }

    fn text(&mut self, x: f64, y: f64, anchor: &str, text: &str) {
        self.add(format_args!(
            r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#,
            escape(text)
        ));
    }

    fn across(&self, x: f64) -> f64 {
        LEFT + self.x.fraction(x).clamp(0.0, 1.0) * (RIGHT - LEFT)
    }

    fn up(&self, y: f64) -> f64 {
        BOTTOM - self.y.fraction(y).clamp(0.0, 1.0) * (BOTTOM - TOP)
    }

    /// One path of `strokes`, each of which is a run of points.
    fn path<S: IntoIterator<Item = [f64; 2]>>(
        &mut self,
        class: &str,
        strokes: impl Iterator<Item = S>,
    ) {
        let mut data = String::new();
        for stroke in strokes {
            for (at, [x, y]) in stroke.into_iter().enumerate() {
                let verb = if at == 0 { 'M' } else { 'L' };
                let _ = write!(data, "{verb}{:.1} {:.1}", self.across(x), self.up(y));
            }
        }
        self.add(format_args!(r#"<path class="{class}" d="{data}"/>"#));
    }

    /// A line that breaks where a value is missing.
    pub fn line(&mut self, class: &str, points: &[[f64; 2]]) {
        self.path(
            &format!("line {class}"),
            runs(points).map(|run| run.iter().chain(run.last()).copied()),
        );
    }

    pub fn dots(&mut self, class: &str, points: &[[f64; 2]]) {
        self.path(
            &format!("dots {class}"),
            runs(points).flatten().map(|&point| [point, point]),
        );
    }

    /// The area between the low and the high values of `[x, low, high]`.
    pub fn band(&mut self, class: &str, intervals: &[[f64; 3]]) {
        let outlines = runs(intervals).map(|run| {
            let lower = run.iter().map(|&[x, low, _]| [x, low]);
            lower.chain(run.iter().rev().map(|&[x, _, high]| [x, high]))
        });
        self.path(&format!("band {class}"), outlines);
    }

    pub fn bars(&mut self, class: &str, intervals: &[[f64; 3]]) {
        self.path(
            &format!("bars {class}"),
            runs(intervals)
                .flatten()
                .map(|&[x, low, high]| [[x, low], [x, high]]),
        );
    }

    pub fn figure(self, title: &str) -> String {
        let title = escape(title);
        format!(
            r#"<figure><figcaption>{title}</figcaption><svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">{}</svg></figure>"#,
            self.svg
        )
    }
}

/// The stretches of `points` in which every value is finite.
fn runs<const N: usize>(points: &[[f64; N]]) -> impl Iterator<Item = &[[f64; N]]> {
    let stretches = points.split(|point| point.iter().any(|value| !value.is_finite()));
    stretches.filter(|stretch| !stretch.is_empty())
}
