//! A terminal plot in Braille dots.

use textplots::{Chart, Plot as _, Shape};

use super::{clean, figure, grouped};

pub type Point = (f64, f64);

const COLUMNS: usize = 72;
const ROWS: usize = 12;
const DOTS_ACROSS: usize = 2;
const DOTS_DOWN: usize = 4;
const LABEL_WIDTH: usize = 10;
const TICKS: usize = 4;

#[derive(Default)]
pub struct Plot<'a> {
    pub x_label: &'a str,
    pub y_label: &'a str,
    /// For both axes. Otherwise they start at zero.
    pub logarithmic: bool,
    pub lines: Vec<Vec<Point>>,
    pub dots: Vec<Point>,
    /// Drawn over the rest; the first wins where two meet.
    pub marks: Vec<(char, Point)>,
    /// A vertical line, drawn under the rest.
    pub rule: Option<f64>,
}

/// Maps values to the range from 0 to 1.
struct Scale {
    low: f64,
    high: f64,
    logarithmic: bool,
}

impl Scale {
    fn over(values: impl Iterator<Item = f64> + Clone, logarithmic: bool) -> Self {
        let high = values.clone().fold(f64::MIN_POSITIVE, f64::max);
        let (low, high) = if logarithmic {
            (values.fold(high, f64::min) / 1.1, high * 1.1)
        } else {
            (0.0, round_step(high / TICKS as f64) * TICKS as f64)
        };
        Self {
            low,
            high,
            logarithmic,
        }
    }

    fn share(&self, value: f64) -> f32 {
        if self.logarithmic {
            (value / self.low).log(self.high / self.low) as f32
        } else {
            (value / self.high) as f32
        }
    }

    fn label(&self, tick: usize) -> String {
        let share = tick as f64 / TICKS as f64;
        match self.high * share {
            _ if self.logarithmic => figure(self.low * (self.high / self.low).powf(share)),
            whole if whole.fract() == 0.0 => grouped(whole),
            value => figure(value),
        }
    }
}

/// The least round number that is not below `step`.
fn round_step(step: f64) -> f64 {
    let decade = 10f64.powf(step.log10().floor());
    [1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0]
        .into_iter()
        .map(|round| round * decade)
        .find(|round| *round >= step)
        .unwrap_or(10.0 * decade)
}

impl Plot<'_> {
    /// Lines that end in a newline; nothing if no point can be drawn.
    pub fn render(&self) -> String {
        let marked = self.marks.iter().map(|(_, point)| point);
        let all = self.lines.iter().flatten().chain(&self.dots).chain(marked);
        let points = all.filter(|point| self.can_draw(point));
        if points.clone().next().is_none() {
            return String::new();
        }
        let across = points.clone().map(|point| point.0).chain(self.rule);
        let x = Scale::over(across, self.logarithmic);
        let y = Scale::over(points.map(|point| point.1), self.logarithmic);

        let mut text = format!("{}\n", clean(self.y_label));
        for (row, cells) in self.canvas(&x, &y).into_iter().enumerate() {
            let (label, axis) = match (ROWS - row) * TICKS {
                height if height % ROWS == 0 => (y.label(height / ROWS), '┤'),
                _ => (String::new(), '│'),
            };
            let cells = String::from_iter(cells);
            text += &format!("{label:>LABEL_WIDTH$} {axis}{}\n", cells.trim_end());
        }
        let span = COLUMNS / TICKS;
        let rule = format!("{}┬", "─".repeat(span - 1)).repeat(TICKS);
        let labels: String = (0..=TICKS)
            .map(|tick| format!("{:<span$}", x.label(tick)))
            .collect();
        let margin = " ".repeat(LABEL_WIDTH + 1);
        let x_label = clean(self.x_label);
        text + &format!(
            "{margin}└┬{rule}\n{margin} {}\n{margin}  {x_label:>COLUMNS$}\n",
            labels.trim_end()
        )
    }

    fn can_draw(&self, &&(x, y): &&Point) -> bool {
        let fits = |value: f64| value.is_finite() && (value > 0.0 || !self.logarithmic);
        fits(x) && fits(y)
    }

    fn canvas(&self, x: &Scale, y: &Scale) -> Vec<Vec<char>> {
        let place = |points: &[Point]| -> Vec<(f32, f32)> {
            let drawn = points.iter().filter(|point| self.can_draw(point));
            drawn.map(|at| (x.share(at.0), y.share(at.1))).collect()
        };
        let lines: Vec<_> = self.lines.iter().map(|line| place(line)).collect();
        let dots = place(&self.dots);
        let lines = lines.iter().map(|line| Shape::Lines(line));
        let shapes: Vec<_> = lines.chain([Shape::Points(&dots)]).collect();

        let (width, height) = ((COLUMNS * DOTS_ACROSS) as u32, (ROWS * DOTS_DOWN) as u32);
        let mut chart = Chart::new_with_y_range(width, height, 0.0, 1.0, 0.0, 1.0);
        let chart = shapes.iter().fold(&mut chart, Chart::lineplot);
        chart.figures();
        let frame = chart.frame();
        let mut canvas: Vec<Vec<char>> = frame.lines().map(|row| row.chars().collect()).collect();

        let column =
            |across: f32| ((across * width as f32).round() as usize / DOTS_ACROSS).min(COLUMNS);
        if let Some(rule) = self.rule {
            let cells = canvas.iter_mut().map(|row| &mut row[column(x.share(rule))]);
            for cell in cells.filter(|cell| matches!(cell, ' ' | '\u{2800}')) {
                *cell = '┊';
            }
        }
        for (mark, point) in self.marks.iter().rev() {
            for (across, up) in place(&[*point]) {
                let row = ((1.0 - up) * height as f32).round() as usize / DOTS_DOWN;
                canvas[row.min(ROWS)][column(across)] = *mark;
            }
        }
        canvas
    }
}
