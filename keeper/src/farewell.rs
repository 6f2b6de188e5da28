//! The lines that a run ends with, on the workload's stderr, if something was denied.

use std::time::Duration;

use config::printable;
use wire::{Denials, Ward};

/// How long a reader that has fallen behind is waited for.
const PATIENCE: Duration = Duration::from_secs(1);

pub fn denials(ward: &Ward, box_name: &str, Denials { first, others }: &Denials) {
    let total = first.iter().map(|(_, count)| count).sum::<u64>() + others;
    let plural = if total == 1 { "" } else { "s" };
    let mut text = format!("agent-box: {total} denial{plural}; `agent-box logs {box_name} --denied` has the details\n");
    for (line, count) in first {
        text += &format!("  {count} x {}\n", printable(line));
    }
    if *others > 0 {
        text += &format!("  and {others} more\n");
    }
    ward.say(&text, PATIENCE);
}
