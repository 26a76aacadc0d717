//! The CPU time and memory of a server, from `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::local::process::Process;

/// Linux reports times in these units on every architecture that Envoy runs on.
const TICK: Duration = Duration::from_millis(10);

/// User and system time of the process and of its children, living or ended.
pub fn cpu_time(process: &Process) -> Result<Duration> {
    let pid = process.pid().to_string();
    let mut ticks = 0;
    for entry in fs::read_dir("/proc")? {
        let Ok(stat) = fs::read_to_string(entry?.path().join("stat")) else { continue };
        // proc_pid_stat(5): the name may hold spaces; the parent is the second field after it.
        let Some((own, rest)) = stat.rsplit_once(") ") else { continue };
        let fields = || rest.split(' ');
        if own.split(' ').next() == Some(&pid) || fields().nth(1) == Some(&pid) {
            ticks += fields().skip(11).take(4).map(str::parse::<u32>).sum::<Result<u32, _>>()?;
        }
    }
    Ok(TICK * ticks)
}

/// The most that the process has held since it started.
pub fn peak_resident_megabytes(process: &Process) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.pid()))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("no VmHWM in /proc")?;
    Ok(peak.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}
