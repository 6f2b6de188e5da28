//! A cgroup's figures, in containerd's two formats.

use std::collections::HashMap;

use containerd_shim::protos::cgroups::metrics as v1;
use containerd_shim::protos::cgroups_v2::metrics as v2;
use containerd_shim::protos::protobuf::{MessageDyn, MessageFull};
use libcgroups::stats::{BlkioDeviceStat, MemoryData, Stats};

pub fn describe(stats: &Stats) -> Box<dyn MessageDyn> {
    if crate::cgroup::is_unified() { Box::new(unified(stats)) } else { Box::new(legacy(stats)) }
}

fn legacy(Stats { cpu, pids, blkio, memory, .. }: &Stats) -> v1::Metrics {
    let mut metrics = v1::Metrics::new();
    let tasks = metrics.pids.mut_or_insert_default();
    (tasks.current, tasks.limit) = (pids.current, pids.limit);

    let usage = metrics.cpu.mut_or_insert_default().usage.mut_or_insert_default();
    (usage.total, usage.kernel, usage.user) = (cpu.usage.usage_total, cpu.usage.usage_kernel, cpu.usage.usage_user);
    usage.per_cpu = cpu.usage.per_core_usage_total.clone();
    let throttling = metrics.cpu.mut_or_insert_default().throttling.mut_or_insert_default();
    throttling.periods = cpu.throttling.periods;
    throttling.throttled_periods = cpu.throttling.throttled_periods;
    throttling.throttled_time = cpu.throttling.throttled_time;

    let entry = |&MemoryData { usage, max_usage: max, fail_count: failcnt, limit }| {
        Some(v1::MemoryEntry { limit, usage, max, failcnt, ..Default::default() }).into()
    };
    *metrics.memory.mut_or_insert_default() = v1::MemoryStat {
        usage: entry(&memory.memory),
        swap: entry(&memory.memswap),
        kernel: entry(&memory.kernel),
        kernel_tcp: entry(&memory.kernel_tcp),
        hierarchical_swap_limit: memory.stats.get("hierarchical_memsw_limit").copied().unwrap_or(0),
        ..by_name(&memory.stats)
    };

    let entry = |stat: &BlkioDeviceStat| {
        let op = stat.op_type.clone().unwrap_or_default();
        v1::BlkIOEntry { op, major: stat.major, minor: stat.minor, value: stat.value, ..Default::default() }
    };
    let disks = metrics.blkio.mut_or_insert_default();
    disks.io_service_bytes_recursive = blkio.service_bytes.iter().map(entry).collect();
    disks.io_serviced_recursive = blkio.serviced.iter().map(entry).collect();
    metrics
}

fn unified(Stats { cpu, pids, blkio, memory, .. }: &Stats) -> v2::Metrics {
    let mut metrics = v2::Metrics::new();
    let tasks = metrics.pids.mut_or_insert_default();
    (tasks.current, tasks.limit) = (pids.current, pids.limit);
    *metrics.cpu.mut_or_insert_default() = v2::CPUStat {
        usage_usec: cpu.usage.usage_total / 1000,
        user_usec: cpu.usage.usage_user / 1000,
        system_usec: cpu.usage.usage_kernel / 1000,
        nr_periods: cpu.throttling.periods,
        nr_throttled: cpu.throttling.throttled_periods,
        throttled_usec: cpu.throttling.throttled_time / 1000,
        ..Default::default()
    };
    *metrics.memory.mut_or_insert_default() = v2::MemoryStat {
        usage: memory.memory.usage,
        usage_limit: memory.memory.limit,
        max_usage: memory.memory.max_usage,
        swap_usage: memory.memswap.usage,
        swap_limit: memory.memswap.limit,
        swap_max_usage: memory.memswap.max_usage,
        ..by_name(&memory.stats)
    };
    metrics.memory_events.mut_or_insert_default().oom = memory.memory.fail_count;

    let mut disks = std::collections::BTreeMap::new();
    for (stats, is_bytes) in [(&blkio.service_bytes, true), (&blkio.serviced, false)] {
        for &BlkioDeviceStat { major, minor, ref op_type, value } in stats {
            let disk = disks.entry((major, minor)).or_insert(v2::IOEntry { major, minor, ..Default::default() });
            match (op_type.as_deref(), is_bytes) {
                (Some("read"), true) => disk.rbytes = value,
                (Some("write"), true) => disk.wbytes = value,
                (Some("read"), false) => disk.rios = value,
                (Some("write"), false) => disk.wios = value,
                _ => {}
            }
        }
    }
    metrics.io.mut_or_insert_default().usage = disks.into_values().collect();
    metrics
}

/// A message with the numbers of `memory.stat`, whose names differ from its fields' only in underscores.
fn by_name<M: MessageFull>(numbers: &HashMap<String, u64>) -> M {
    use containerd_shim::protos::protobuf::reflect::{RuntimeFieldType, RuntimeType};
    let numbers: HashMap<_, _> = numbers.iter().map(|(name, value)| (name.replace('_', ""), *value)).collect();
    let mut message = M::new();
    for field in M::descriptor().fields() {
        if let RuntimeFieldType::Singular(RuntimeType::U64) = field.runtime_field_type()
            && let Some(value) = numbers.get(&field.name().replace('_', ""))
        {
            field.set_singular_field(&mut message, (*value).into());
        }
    }
    message
}
