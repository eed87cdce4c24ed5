//! Each figure of a sweep along its longest axis of numbers, with a line for each setting of the others.

use super::charts::{Chart, MAX_SERIES, Point, Series};
use super::grid::WinnerMap;
use super::sweep::Metric;
use super::{Block, Medium, Section, View, phrases};
use crate::report::rows::{Entry, axis_value};

/// How many dash patterns the page has.
const DASHES: usize = 4;

pub fn section<E: Entry>(map: &WinnerMap<E>, metrics: &[Metric], medium: Medium) -> Section {
    let axes = map.sweep.axes.iter().enumerate().rev();
    let numeric = axes.filter_map(|(axis, varied)| {
        let number = |text: &String| axis_value(varied.key, text).as_f64();
        let numbers: Vec<f64> = varied.values.iter().map(number).collect::<Option<_>>()?;
        (numbers.len() > 1).then_some(Trend { map, axis, numbers })
    });
    let trend = numeric.max_by_key(|trend| trend.numbers.len());
    let views =
        (trend.iter()).flat_map(|trend| metrics.iter().map(|metric| trend.view(metric, medium)));
    Section {
        title: "The trend",
        views: views.collect(),
    }
}

struct Trend<'a, E> {
    map: &'a WinnerMap<'a, E>,
    axis: usize,
    numbers: Vec<f64>,
}

impl<E: Entry> Trend<'_, E> {
    fn view(&self, metric: &Metric, medium: Medium) -> View {
        // The terminal marks a line with one digit.
        let (lines_a_chart, most_charts) = match medium {
            Medium::Terminal => (9, 4),
            Medium::Page => (24, 6),
        };
        let lines = self
            .map
            .starts(self.axis)
            .map(|start| self.line(start, metric));
        let mut lines = lines.filter(|line| !line.points.is_empty());
        let mut blocks = Vec::new();
        let mut shown = 0;
        for _ in 0..most_charts {
            let series = Vec::from_iter(lines.by_ref().take(lines_a_chart));
            shown += series.len();
            blocks.extend((!series.is_empty()).then(|| Block::Chart(self.chart(series, metric))));
        }
        blocks.extend(Block::omitted(
            shown,
            shown + lines.count(),
            "lines",
            "The CSV has every cell.",
        ));
        View::new(metric.name, blocks)
    }

    fn chart(&self, series: Vec<Series>, metric: &Metric) -> Chart {
        let key = self.map.sweep.axes[self.axis].key;
        let unit = match key {
            "ttft" | "tpot" | "e2e" => ", ms",
            _ => "",
        };
        Chart {
            x_label: format!("{key}{unit}"),
            y_label: metric.name.into(),
            series,
            ..Chart::default()
        }
    }

    fn line(&self, start: usize, metric: &Metric) -> Series {
        let cells = self.map.along(start, self.axis).zip(&self.numbers);
        let mut points = Vec::from_iter(cells.filter_map(|(at, x)| self.point(at, *x, metric)));
        points.sort_by(|a, b| a.x.total_cmp(&b.x));
        Series {
            name: self.map.settings(start, |axis| axis != self.axis),
            points,
            stroke: self.stroke(start),
            ..Series::default()
        }
    }

    /// With two other axes, the longer picks the colour and the shorter the dashes.
    fn stroke(&self, start: usize) -> Option<(usize, usize)> {
        let length = |axis: &usize| self.map.sweep.axes[*axis].values.len();
        let others = (0..self.map.sweep.axes.len()).filter(|axis| *axis != self.axis);
        let mut others = Vec::from_iter(others.filter(|axis| length(axis) > 1));
        others.sort_by_key(length);
        let [short, long] = others[..] else {
            return None;
        };
        (length(&short) <= DASHES && length(&long) <= MAX_SERIES)
            .then(|| (self.map.step(start, long), self.map.step(start, short)))
    }

    fn point(&self, at: usize, x: f64, metric: &Metric) -> Option<Point> {
        let entry = self.map.sweep.cells[at].rows.first()?;
        let (y, deployment) = (metric.of(entry)?, &entry.estimate().deployment);
        let (gpu, shape) = (phrases::gpu(deployment), phrases::shape(deployment));
        let tip = vec![
            self.map.settings(at, |axis| axis == self.axis),
            format!("{} {}", (metric.show)(y), metric.unit()),
            format!("{} {gpu}: {shape}", entry.bill().gpus),
        ];
        Some(Point {
            x,
            y,
            marked: true,
            tip,
            detail: Some(self.map.detail(at)),
            ..Point::default()
        })
    }
}
