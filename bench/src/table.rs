//! Takes samples side by side, and prints their medians as a Markdown table.

use anyhow::Result;

const LABEL: usize = 32;
const CELL: usize = 20;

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
    let cells: Vec<_> = legs.iter().cloned().chain(ratios).collect();
    println!();
    print("", &cells);
    print(&"-".repeat(LABEL), &vec!["-".repeat(CELL - 1) + ":"; cells.len()]);
}

pub fn row(label: &str, decimals: usize, samples: Vec<Vec<f64>>) {
    let medians: Vec<_> = samples.into_iter().map(median).collect();
    let (last, others) = medians.split_last().expect("a table has a leg");
    let ratios = others.iter().map(|other| format!("{:.2}x", last / other));
    print(label, &medians.iter().map(|median| format!("{median:.decimals$}")).chain(ratios).collect::<Vec<_>>());
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    (samples[(samples.len() - 1) / 2] + samples[samples.len() / 2]) / 2.0
}

fn print(label: &str, cells: &[String]) {
    println!("| {label:LABEL$} |{}", cells.iter().map(|cell| format!(" {cell:>CELL$} |")).collect::<String>());
}
