//! Maps of a cube's results, as images inside the page.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::chart::Span;
use super::escape;
use crate::text::short;

pub type Colour = [u8; 3];

/// Evenly spaced stops of a scale that reads in order, in grey and to the colour-blind too.
const VIRIDIS: [Colour; 6] = [
    [68, 1, 84],
    [65, 68, 135],
    [42, 120, 142],
    [34, 168, 132],
    [122, 209, 81],
    [253, 231, 37],
];

fn colour_at(fraction: f64) -> Colour {
    let place = fraction.clamp(0.0, 1.0) * (VIRIDIS.len() - 1) as f64;
    let below = (place as usize).min(VIRIDIS.len() - 2);
    [0, 1, 2].map(|channel| {
        let [from, to] = [below, below + 1].map(|stop| f64::from(VIRIDIS[stop][channel]));
        (from + (to - from) * (place - below as f64)).round() as u8
    })
}

pub fn css_colour([red, green, blue]: Colour) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// A map of `values` whose scale leaves out the extreme hundredth at each end. NaN is left blank.
pub fn value_map(title: &str, width: usize, values: &[f64]) -> String {
    let mut sorted: Vec<_> = values
        .iter()
        .copied()
        .filter(|value| value.is_finite())
        .collect();
    gllim::vecmath::order::sort(&mut sorted);
    let extreme = sorted.len() / 100;
    let span = Span::of(sorted[extreme..sorted.len() - extreme].iter().copied());
    let palette: Vec<_> = (0..255)
        .map(|level| colour_at(f64::from(level) / 254.0))
        .collect();
    let level = |value: &f64| match value.is_finite() {
        true => (254.0 * span.fraction(*value).clamp(0.0, 1.0)).round() as u8,
        false => 255,
    };
    let scale = format!(
        r#"<div class="scale">{}<i style="background:linear-gradient(90deg,{})"></i>{}</div>"#,
        short(span.low),
        VIRIDIS.map(css_colour).join(","),
        short(span.high)
    );
    figure(
        title,
        width,
        &values.iter().map(level).collect::<Vec<_>>(),
        &palette,
        &scale,
    )
}

/// An image whose pixels are indices into `palette`. The index just past its end is transparent.
pub fn figure(title: &str, width: usize, pixels: &[u8], palette: &[Colour], key: &str) -> String {
    let mut image = Vec::new();
    let mut encoder = png::Encoder::new(&mut image, width as u32, (pixels.len() / width) as u32);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette([palette.as_flattened(), &[0; 3]].concat());
    encoder.set_trns([vec![255; palette.len()], vec![0]].concat());
    let written = encoder
        .write_header()
        .and_then(|mut writer| writer.write_image_data(pixels));
    written.expect("a whole image of at least one pixel is written to memory");
    let (title, image) = (escape(title), STANDARD.encode(image));
    format!(
        r#"<figure><figcaption>{title}</figcaption><img alt="{title}" src="data:image/png;base64,{image}">{key}</figure>"#
    )
}
