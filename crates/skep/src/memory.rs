//! The allocator, and keeping the process small while it is idle or near its limit.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Above so many bytes, freed memory goes back to the system at once.
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);

const TICK: Duration = Duration::from_millis(100);
const LOOKS_PER_TICK: u32 = 5;

/// The processor time in one tick that counts as work.
const BUSY: Duration = Duration::from_millis(30);

/// After this many quiet ticks, the memory that statements freed goes back to the system.
const QUIET_TICKS: u32 = 50;

/// mimalloc's option for how many milliseconds freed memory is kept.
const PURGE_DELAY: libc::c_int = 15;

unsafe extern "C" {
    /// mimalloc returns memory only in the course of later allocations, which an idle process does not make.
    safe fn mi_collect(force: bool);
    safe fn mi_option_set(option: libc::c_int, value: libc::c_long);
}

/// Huge pages speed up large joins and aggregates, but cost 10 MB before the first statement, some of it before `main`.
/// So the process starts without them.
#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array.00099")]
static BEFORE_THE_ALLOCATOR: extern "C" fn() = {
    extern "C" fn start() {
        allow_huge_pages(false);
    }
    start
};

/// Allows huge pages once the process has work. Gives memory back when it has had none for a while, or nears its limit.
pub fn manage() -> std::io::Result<()> {
    let watch = || {
        let (mut used, mut quiet) = (processor_time(), QUIET_TICKS);
        loop {
            match quiet < QUIET_TICKS {
                true => watch_size(),
                false => std::thread::sleep(TICK),
            }
            let before = std::mem::replace(&mut used, processor_time());
            quiet = if used.saturating_sub(before) >= BUSY { 0 } else { quiet.saturating_add(1) };
            match quiet {
                0 => allow_huge_pages(true),
                QUIET_TICKS => mi_collect(true),
                _ => {}
            }
        }
    };
    std::thread::Builder::new().name("skep-memory".into()).spawn(watch).map(drop)
}

/// For one tick. The allocator may take new pages for as long as it keeps freed ones, at a gigabyte a second.
fn watch_size() {
    for _ in 0..LOOKS_PER_TICK {
        std::thread::sleep(TICK / LOOKS_PER_TICK);
        if resident_bytes().is_some_and(|bytes| bytes > LIMIT.load(Relaxed)) {
            mi_collect(true);
        }
    }
}

/// Keeps freed memory for longer than mimalloc's own second, but only while the process is within `limit`. A second is
/// less than lies between two stages that need the same room, and the system clears each page that it gives again.
pub fn keep_within(limit: usize) {
    LIMIT.store(limit, Relaxed);
    if resident_bytes().is_some() {
        mi_option_set(PURGE_DELAY, (TICK * QUIET_TICKS).as_millis() as libc::c_long);
    }
}

/// Only Linux says.
fn resident_bytes() -> Option<usize> {
    let pages: usize = std::fs::read_to_string("/proc/self/statm").ok()?.split(' ').nth(1)?.parse().ok()?;
    // SAFETY: the call takes no pointer.
    Some(pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize)
}

fn allow_huge_pages(_allow: bool) {
    #[cfg(target_os = "linux")]
    // SAFETY: it sets a flag of the process, and takes no pointers.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, libc::c_ulong::from(!_allow), 0_usize, 0_usize, 0_usize);
    }
}

fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid to write.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
