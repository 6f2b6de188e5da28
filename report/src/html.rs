//! A report as one page, with no script and nothing to fetch. `maud` escapes every value.

use config::amend::inert;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::model::{BoxReport, Finding, Report};
use crate::text::{counted, number};
use crate::{Window, timeline};

/// So many findings of a kind are in view, and so many more unfold.
const IN_VIEW: usize = 6;
const FOLDED: usize = 200;

pub fn html(report: &Report) -> String {
    let window = Window { since: report.since.0, until: report.until.0 };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "agent-box: " (report.headline()) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    p.product { "agent-box report" }
                    h1 { (report.headline()) }
                    p.quiet { (report.since) " to " (report.until) }
                }
                @if report.boxes.len() > 1 { (overview(report)) }
                @for (index, one) in report.boxes.iter().enumerate() { (section(index, one, window)) }
            }
        }
    };
    page.into_string()
}

fn overview(report: &Report) -> Markup {
    html! {
        nav.card { table {
            thead { tr { th { "Box" } th.number { "Allowed" } th.number { "Denied" } th { "Findings" } } }
            tbody { @for (index, one) in report.boxes.iter().enumerate() { tr {
                td { a href={ "#box-" (index) } { (inert(&one.name)) } }
                td.number { (number(one.allowed)) }
                td.number { (number(one.denied)) }
                td {
                    @for (name, heading, findings) in one.sections() {
                        span class={ "tag " (name) } { (heading) " " b { (findings.len()) } } " "
                    }
                    @if one.findings.is_empty() { span.tag.clean { "None" } }
                }
            } } }
        } }
    }
}

fn section(index: usize, report: &BoxReport, window: Window) -> Markup {
    html! {
        section.card id={ "box-" (index) } {
            h2 {
                (inert(&report.name)) " "
                @if report.runs.iter().any(|run| run.state == "running") { span.tag.clean { "running" } }
            }
            p.quiet { (report.totals()) }
            @if !report.runs.is_empty() || report.allowed + report.denied > 0 { (timeline::draw(report, window)) }
            @for (name, heading, findings) in report.sections() {
                div class={ "kind " (name) } {
                    h3 { (heading) " " span.quiet { (findings.len()) } }
                    @for finding in findings.iter().take(IN_VIEW) { (item(finding)) }
                    @if findings.len() > IN_VIEW {
                        details {
                            summary { (number((findings.len() - IN_VIEW) as u64)) " more" }
                            @for finding in findings.iter().skip(IN_VIEW).take(FOLDED) { (item(finding)) }
                            @if findings.len() > IN_VIEW + FOLDED { p.quiet { "--json lists the rest." } }
                        }
                    }
                }
            }
            @if !report.destinations.is_empty() {
                details.places {
                    summary { "Busiest destinations" }
                    @for place in &report.destinations {
                        div.line { code { (inert(&place.destination)) } span.quiet { (counted(place.count, "decision")) } }
                    }
                }
            }
        }
    }
}

fn item(finding: &Finding) -> Markup {
    html! {
        article {
            div.line { strong { (inert(&finding.summary)) } span.quiet { (finding.occurrence()) } }
            @if let Some(detail) = &finding.detail { p { (inert(detail)) } }
            @if let Some(fix) = &finding.fix { p.quiet { "Fix: " code { (inert(fix)) } } }
            @if let Some(record) = &finding.record { p.quiet { "Record " code { (inert(record)) } } }
        }
    }
}
