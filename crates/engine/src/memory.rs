//! The memory that all statements' operators share.
//!
//! While there is plenty, any operator may have what it asks for. The last third is kept for operators that cannot
//! spill, and for an equal share to each that can. DataFusion's greedy pool keeps no such room, and its fair pool
//! makes operators spill while most of the memory is free.
//!
//! The column cache has what operators leave of the first half, and gives it up as soon as they ask. The allocator is
//! slow to pass on what is freed, so with more the process would outgrow the limit.

use std::fmt::{self, Debug, Display};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use skep_layout::ColumnCache;

pub(crate) struct Memory {
    limit: usize,
    used: AtomicUsize,
    spillers: AtomicUsize,
    cache: Arc<ColumnCache>,
}

impl Memory {
    pub fn new(limit: usize, cache: Arc<ColumnCache>) -> Self {
        cache.set_usual_capacity(limit / 3);
        let memory = Self { limit, used: 0.into(), spillers: 0.into(), cache };
        memory.fit_cache();
        memory
    }

    fn fit_cache(&self) {
        self.cache.fit_within((self.limit / 2).saturating_sub(self.reserved()));
    }
}

impl MemoryPool for Memory {
    fn name(&self) -> &str {
        "shared"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.spillers.fetch_add(consumer.can_spill().into(), Relaxed);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.spillers.fetch_sub(consumer.can_spill().into(), Relaxed);
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.used.fetch_add(bytes, Relaxed);
        self.fit_cache();
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        self.used.fetch_sub(bytes, Relaxed);
        self.fit_cache();
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let (consumer, kept) = (reservation.consumer(), self.limit / 3);
        let share = kept / self.spillers.load(Relaxed).max(1);
        // DataFusion's aggregates and exchanges need room for a batch or two. Our operators can spill whatever they ask
        // for, so they leave half of each share to those that cannot.
        let is_past_share = match ["AggregateStream", "Repartition"].iter().any(|it| consumer.name().contains(it)) {
            true => reservation.size() > share,
            false => reservation.size().saturating_add(bytes) > share / 2,
        };
        let can_make_room = consumer.can_spill() && is_past_share;
        let ceiling = if can_make_room { self.limit - kept } else { self.limit };
        match self.used.try_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|total| *total <= ceiling)) {
            Ok(_) => {
                self.fit_cache();
                Ok(())
            }
            Err(_) => Err(DataFusionError::ResourcesExhausted(format!(
                "The statement needs more memory than --memory-limit allows: {} has {} MB and needs {} MB more, with {self}",
                consumer.name(),
                reservation.size() >> 20,
                bytes.div_ceil(1 << 20),
            ))),
        }
    }

    fn reserved(&self) -> usize {
        self.used.load(Relaxed)
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}

impl Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} MB in use", self.reserved() >> 20, self.limit >> 20)
    }
}

impl Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
