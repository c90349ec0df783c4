//! Every ratio that has a target, as a bar on a logarithmic axis.

use super::{Bound, Report};
use crate::base::figure::rounded;

const WIDTH: f64 = 860.0;
const PLOT_LEFT: f64 = 400.0;
const PLOT_RIGHT: f64 = 770.0;
const TOP: f64 = 64.0;
const BAR_PITCH: f64 = 28.0;

struct Bar {
    name: String,
    peer: String,
    /// Above 1 where Saltline is ahead, whether more or less is better.
    advantage: f64,
    goal: f64,
    verdict: &'static str,
}

pub fn svg(report: &Report) -> String {
    let bars = bars(report);
    let doublings = bars.iter().flat_map(|bar| [bar.advantage.log2(), bar.goal.log2()]);
    let (low, high) =
        doublings.fold((-1f64, 1f64), |(low, high), at| (low.min(at.floor()), high.max(at.ceil())));
    let x = |ratio: f64| PLOT_LEFT + (ratio.log2() - low) / (high - low) * (PLOT_RIGHT - PLOT_LEFT);
    let bottom = TOP + BAR_PITCH * bars.len() as f64;
    let height = bottom + 36.0;

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" role="img" font-family="system-ui, sans-serif" font-size="13" fill="#1f2933">
<title>How many times better Saltline does</title>
<rect width="100%" height="100%" rx="6" fill="#fff"/>
<text x="16" y="26" font-size="16" font-weight="600">How many times better Saltline does</text>
<text x="16" y="46" fill="#616e7c">Faster or smaller to the right of 1×. A black mark is the target, and an orange bar misses it.</text>
"##
    );
    for doubling in (low as i32..=high as i32).step_by(1 + (high - low) as usize / 10) {
        let (at, power) = (x(2f64.powi(doubling)), 2f64.powi(doubling.abs()));
        let label = if doubling < 0 { format!("1/{power}") } else { format!("{power}×") };
        svg += &format!(
            r##"<path d="M{at:.1} {TOP}V{bottom}" stroke="#e4e7eb"/><text x="{at:.1}" y="{}" text-anchor="middle" fill="#616e7c">{label}</text>
"##,
            bottom + 18.0
        );
    }
    for (bar, index) in bars.iter().zip(0..) {
        let top = TOP + BAR_PITCH * f64::from(index) + 6.0;
        let (text_y, missed) = (top + 12.5, bar.verdict == "missed");
        svg += &format!(
            r##"<text x="16" y="{text_y}">{} <tspan fill="#616e7c">against {}</tspan></text>
<path d="M{:.1} {top}H{:.1}v16H{:.1}z" fill="{}"/><path d="M{:.1} {}v22" stroke="#000" stroke-width="2"/>
<text x="{}" y="{text_y}" text-anchor="end" font-weight="600">{}×</text>
"##,
            escape(&bar.name),
            escape(&bar.peer),
            x(1.0),
            x(bar.advantage),
            x(1.0),
            if missed { "#e8890c" } else { "#2680c2" },
            x(bar.goal),
            top - 3.0,
            WIDTH - 16.0,
            rounded(bar.advantage),
        );
    }
    svg + &format!("<path d=\"M{:.1} {TOP}V{bottom}\" stroke=\"#616e7c\"/>\n</svg>\n", x(1.0))
}

fn bars(report: &Report) -> Vec<Bar> {
    let targets =
        report.rows.iter().flat_map(|row| row.targets.iter().map(move |target| (row, target)));
    let bars = targets.filter_map(|(row, target)| {
        let ratio = target.measured.filter(|ratio| ratio.is_normal())?;
        let (advantage, goal) = match target.bound {
            Bound::AtLeast(limit) => (ratio, limit),
            Bound::AtMost(limit) => (ratio.recip(), limit.recip()),
        };
        let (name, peer) = (row.name.clone(), report.versioned(target.peer.as_ref()?));
        Some(Bar { name, peer, advantage, goal, verdict: target.verdict() })
    });
    bars.collect()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
