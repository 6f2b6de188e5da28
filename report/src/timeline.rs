//! A box's timeline: allowed decisions above the line, denials below it on a scale of their own, and its runs.

use std::time::SystemTime;

use config::amend::inert;
use maud::{Markup, html};

use crate::model::{BoxReport, Kind, Time};
use crate::text::number;
use crate::window::{SLOTS, Window};

/// In pixels from the top.
const LINE: f64 = 72.0;
const ABOVE: f64 = 66.0;
const BELOW: f64 = 36.0;
const LANE: f64 = 120.0;
const TICKS: u32 = 4;

pub fn draw(report: &BoxReport, window: Window) -> Markup {
    let most = |of: fn(&crate::model::Slot) -> u64| report.timeline.iter().map(of).max().unwrap_or(0);
    let (most_allowed, most_denied) = (most(|slot| slot.allowed), most(|slot| slot.denied));
    // One denial among thousands must still show.
    let height = |count: u64, most: u64, room: f64| (count as f64 / most.max(1) as f64 * room).max(2.0).round();
    let percent = |share: f64| format!("{:.2}%", share * 100.0);
    let at = |time: Time| percent(window.share(time.0));
    let step = 1.0 / SLOTS as f64;
    let gaps = report.findings.iter().filter(|finding| matches!(finding.kind, Kind::Gap | Kind::Alert | Kind::Silent));
    html! {
        figure {
            svg width="100%" height="156" role="img" aria-label="Allowed and denied decisions over time" {
                @for tick in 0..=TICKS {
                    @let x = percent(f64::from(tick) / f64::from(TICKS));
                    line.grid x1=(x) x2=(x) y1="0" y2="136" {}
                    text.minor[tick % 2 == 1] x=(x) y="152"
                        text-anchor=(match tick { 0 => "start", TICKS => "end", _ => "middle" }) {
                        (label(window.since + window.length() * tick / TICKS, window))
                    }
                }
                line.axis x1="0" x2="100%" y1=(LINE) y2=(LINE) {}
                @for (index, slot) in report.timeline.iter().enumerate().filter(|(_, it)| it.allowed + it.denied > 0) {
                    @let (x, width) = (percent((index as f64 + 0.1) * step), percent(0.8 * step));
                    @let up = height(slot.allowed, most_allowed, ABOVE);
                    g {
                        title {
                            (Time(window.since + window.length().mul_f64(index as f64 * step))) ": "
                            (number(slot.allowed)) " allowed, " (number(slot.denied)) " denied"
                        }
                        @if slot.allowed > 0 { rect.allowed x=(x) width=(width) y=(LINE - up) height=(up) {} }
                        @if slot.denied > 0 {
                            rect.denied x=(x) width=(width) y=(LINE + 1.0) height=(height(slot.denied, most_denied, BELOW)) {}
                        }
                    }
                }
                @for run in &report.runs {
                    line class={ "run " (run.state) } x1=(at(run.first)) x2=(at(run.last)) y1=(LANE) y2=(LANE) {
                        title { "run " (inert(&run.run)) ", " (run.state) }
                    }
                }
                @for event in &report.events {
                    circle.change cx=(at(event.time)) cy=(LANE) r="5" { title { (event.time) ": " (inert(&event.action)) } }
                }
                @for (time, finding) in gaps.filter_map(|finding| Some((finding.last.filter(|last| last.0 >= window.since)?, finding))) {
                    circle.trouble cx=(at(time)) cy=(LANE) r="5" { title { (time) ": " (inert(&finding.summary)) } }
                }
            }
            figcaption {
                span { i.allowed {} "allowed, up to " (number(most_allowed)) " a bar" }
                span { i.denied {} "denied, up to " (number(most_denied)) }
                span { i.run {} "runs" }
                span { i.change {} "changes of authority" }
                span { i.trouble {} "alerts, gaps and silence" }
                span { "UTC" }
            }
        }
    }
}

/// `MM-DD HH:MM`, or within an hour `HH:MM:SS`.
fn label(time: SystemTime, window: Window) -> String {
    let part = if window.length().as_secs() < 3600 { 11..19 } else { 5..16 };
    Time(time).to_string().get(part).unwrap_or_default().replace('T', " ")
}
