//! Takes samples side by side, and prints their medians as a Markdown table.

use anyhow::Result;

const LABEL: usize = 34;
const CELL: usize = 12;

/// Each leg's samples. The legs take turns, and a different one goes first in each round.
pub fn alternate<L, T>(legs: &[L], rounds: usize, measure: impl Fn(&L) -> Result<T>) -> Result<Vec<Vec<T>>> {
    let mut samples: Vec<_> = legs.iter().map(|_| Vec::new()).collect();
    for round in 0..rounds {
        for leg in (0..legs.len()).map(|turn| (round + turn) % legs.len()) {
            samples[leg].push(measure(&legs[leg])?);
        }
    }
    Ok(samples)
}

/// A column for each leg, then one for the last leg's ratio to each of the others.
pub fn header(legs: &[String]) {
    let ratios = legs[..legs.len() - 1].iter().map(|leg| format!("÷ {leg}"));
    columns(&legs.iter().cloned().chain(ratios).collect::<Vec<_>>());
}

pub fn columns(names: &[String]) {
    println!();
    line("", names);
    line("---", &vec!["--:".into(); names.len()]);
}

/// Gives each leg's median.
pub fn row(label: &str, decimals: usize, samples: Vec<Vec<f64>>) -> Vec<f64> {
    let medians: Vec<_> = samples.into_iter().map(median).collect();
    let (last, others) = medians.split_last().expect("a table has a leg");
    let ratios = others.iter().map(|other| figure(last / other, 2));
    line(label, &medians.iter().map(|median| figure(*median, decimals)).chain(ratios).collect::<Vec<_>>());
    medians
}

/// Not a number if there is no sample.
pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples.get(samples.len() / 2).map_or(f64::NAN, |upper| (samples[(samples.len() - 1) / 2] + upper) / 2.0)
}

pub fn figure(value: f64, decimals: usize) -> String {
    if value.is_nan() { "failed".into() } else { format!("{value:.decimals$}") }
}

pub fn line(label: &str, cells: &[String]) {
    println!("| {label:LABEL$} |{}", cells.iter().map(|cell| format!(" {cell:>CELL$} |")).collect::<String>());
}

/// Joins a table to the one before it, if they have the same columns.
#[derive(Default)]
pub struct Page {
    header: String,
}

impl Page {
    pub fn print(&mut self, text: &str) {
        for block in text.split("\n\n").map(str::trim).filter(|block| !block.is_empty()) {
            let header = block.split_inclusive('\n').take(2).collect::<String>();
            match block.strip_prefix(&self.header).filter(|_| !self.header.is_empty()) {
                Some(rows) => println!("{rows}"),
                None => println!("\n{block}"),
            }
            self.header = header;
        }
    }
}
