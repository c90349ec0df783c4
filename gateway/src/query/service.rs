//! What all queries share, and how many may run at once.

use std::sync::Arc;

use jiff::tz::TimeZone;
use saltline_engine::{Admin, Catalog, Engine, Points};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::QueryError;
use super::live::Live;
use crate::base::budget::{Contention, Held, Pool, QueryPools};
use crate::base::limits::{
    AGGREGATES_COMPUTING_MAX, AGGREGATES_MAX, QUERIES_MAX, QUERY_STEP_BYTES, QUEUE_WAIT_MAX,
};
use crate::store::retention::{Retention, UnexpiredView};

const LOOK_UPS_MAX: usize = 8;

pub struct Queries {
    /// The zone of a question that names none.
    pub timezone: Option<TimeZone>,
    /// Those that wait for a slot or for memory.
    pub waiting: Arc<Contention>,
    /// Without those that have expired.
    pub points: Arc<dyn Points>,
    pub(super) catalog: Arc<dyn Catalog>,
    pub(super) admin: Arc<dyn Admin>,
    pub(super) retention: Arc<Retention>,
    /// Whether other gateways write to the store, which is then across a network.
    pub(super) is_shared: bool,
    pub(super) live: Arc<Live>,
    /// Held for a whole aggregate.
    pub(super) open_aggregates: Arc<Semaphore>,
    /// Held for one step, so that aggregates leave some of the memory to other queries.
    pub(super) computing_aggregates: Arc<Semaphore>,
    slots: Arc<Semaphore>,
    steps: Arc<Pool>,
    pub(super) plans: Arc<Pool>,
    cores: Arc<Semaphore>,
    /// Held to look devices up outside a step. Or a crowd would start a thread each, and every thread
    /// keeps memory that later steps have freed on it.
    pub(super) look_ups: Semaphore,
}

impl Queries {
    pub fn new(
        engine: Arc<dyn Engine>,
        retention: Arc<Retention>,
        live: Arc<Live>,
        timezone: Option<TimeZone>,
    ) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let QueryPools { steps, plans } = QueryPools::default();
        let [slots, open_aggregates, computing_aggregates, cores] =
            [QUERIES_MAX, AGGREGATES_MAX, AGGREGATES_COMPUTING_MAX, cores]
                .map(|count| Arc::new(Semaphore::new(count)));
        Self {
            timezone,
            waiting: Arc::default(),
            points: Arc::new(UnexpiredView(retention.clone())),
            retention,
            admin: engine.clone(),
            is_shared: engine.is_shared(),
            catalog: engine,
            live,
            open_aggregates,
            computing_aggregates,
            slots,
            steps,
            plans,
            cores,
            look_ups: Semaphore::new(LOOK_UPS_MAX),
        }
    }

    /// To be held until a range has been sent. Aggregates take slots of their own.
    pub async fn slot(&self) -> Result<OwnedSemaphorePermit, QueryError> {
        self.slots(1).await
    }

    pub(super) async fn slots(&self, count: u32) -> Result<OwnedSemaphorePermit, QueryError> {
        let slots = self.waiting.during(self.slots.clone().acquire_many_owned(count));
        let slots = tokio::time::timeout(QUEUE_WAIT_MAX, slots).await;
        slots.ok().and_then(Result::ok).ok_or(QueryError::TooManyQueries(QUERIES_MAX))
    }

    /// Waits for the memory of a query's next step. It must hold none of an earlier one, and should
    /// shrink this to what its result takes before it waits for its client.
    pub async fn step(&self) -> Held {
        self.waiting.during(self.steps.claim(QUERY_STEP_BYTES)).await
    }

    /// Runs a few milliseconds of work off the async workers, which acknowledgements need, and on no more
    /// threads than there are cores.
    pub async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, QueryError> {
        let core = self.cores.clone().acquire_owned().await;
        let done = tokio::task::spawn_blocking(move || {
            let _core = core;
            work()
        });
        Ok(done.await?)
    }
}
