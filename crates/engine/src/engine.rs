//! One open warehouse, and the threads and memory that its statements share.

use std::any::Any;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use datafusion::execution::disk_manager::DiskManagerBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use skep_acid::Upkeep;
use skep_catalog::{Catalog, DEFAULT_DATABASE, HIDDEN_FOLDER, Home, Roles};
use skep_functions::from_datafusion;
use skep_layout::{Access, Warehouse};
use skep_storage::{AllowedHosts, FileSystem, FileSystems, LocalFileSystem, Location, PathGuard};
use skep_types::{Error, Result, Settings, bail, error};
use tokio::runtime::{Builder, Handle, Runtime};

use crate::Cluster;
use crate::machine::default_memory_limit;
use crate::memory::Memory;
use crate::pairing;
use crate::queue::Queue;
use crate::scan::ReadFewRows;
use crate::spill::NamelessFiles;
use crate::{Activity, Client, Session, Visitor};

/// Plans are walked recursively, and may be deep. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 256 << 20;
/// What merging a spilled file may take, with room to spare.
const MERGED_FILE_BYTES: usize = 32 << 20;

pub struct Options {
    /// A folder, which is made if it is missing.
    pub warehouse: Location,
    /// A local folder or a URL, which may hold a password. With none, `hive.metastore.uris` or the warehouse has it.
    pub catalog: Option<String>,
    /// What each session starts with.
    pub settings: Settings,
    /// Where network clients may read and write, besides the warehouse.
    pub allowed_paths: Vec<Location>,
    /// The HBase quorums that network clients may use, besides the one in the settings.
    pub allowed_hbase: Vec<String>,
    /// Whether they may also use any HBase on this machine.
    pub allow_local_hbase: bool,
    /// Whether network clients may run programs with TRANSFORM.
    pub allow_scripts: bool,
    /// The bytes that sorts, joins, aggregates and windows may hold in all. Past it they spill to disk, or fail.
    /// With none, it is most of the machine's memory.
    pub memory_limit: Option<usize>,
    /// How many cores a statement may use.
    pub threads: usize,
    /// For local paths.
    pub files: Arc<dyn FileSystem>,
    /// Runs large statements.
    pub cluster: Option<Arc<dyn Cluster>>,
}

impl Options {
    pub fn new(warehouse: Location) -> Self {
        Self {
            warehouse,
            catalog: None,
            settings: Settings::default(),
            allowed_paths: Vec::new(),
            allowed_hbase: Vec::new(),
            allow_local_hbase: false,
            allow_scripts: false,
            memory_limit: None,
            threads: std::thread::available_parallelism().map_or(1, NonZero::get),
            files: Arc::new(LocalFileSystem),
            cluster: None,
        }
    }

    /// Where the catalog is.
    pub fn home(&self) -> Result<Home> {
        let Self { warehouse, catalog, settings, .. } = self;
        if warehouse.is_local() {
            return Home::choose(catalog.as_deref(), settings, Path::new(warehouse.path()));
        }
        let state = pairing::state_folder(warehouse);
        match Home::choose(catalog.as_deref(), settings, &state)? {
            Home::Folder(folder) if folder == state => bail!(
                Semantic,
                "{warehouse} is not on a local disk, so it cannot hold its own catalog. Give --catalog a local folder \
                 that will be kept, or a postgresql:// address"
            ),
            home => Ok(home),
        }
    }
}

/// Cloning is cheap.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    /// With the shared catalog, the initial settings and the guard for network clients.
    pub access: Access,
    pub activity: Activity,
    pub allow_scripts: bool,
    pub planner: SessionState,
    pub threads: usize,
    pub memory_limit: usize,
    pub cluster: Option<Arc<dyn Cluster>>,
    pub queue: Queue,
    pub runtime: Handle,
    pub upkeep: OnceLock<Upkeep>,
    owned_runtime: Option<Runtime>,
}

impl Engine {
    /// Opens a warehouse, and undoes any commit that a crash cut short. Several processes may have one open.
    pub fn open(options: Options) -> Result<Self> {
        let home = options.home()?;
        let Options {
            warehouse: root,
            catalog: _,
            mut settings,
            mut allowed_paths,
            allowed_hbase,
            allow_local_hbase,
            allow_scripts,
            memory_limit,
            threads,
            files,
            cluster,
        } = options;
        let threads = threads.max(1);
        raise_open_file_limit();
        let files = Arc::new(FileSystems::new(files, &mut settings));
        let mut private = vec![root.join(HIDDEN_FOLDER)];
        if let Home::Folder(folder) | Home::Hive { local: folder, .. } = &home {
            private.push(Location::local(folder)?.join(HIDDEN_FOLDER));
        }
        if let (Home::Folder(folder), false) = (&home, root.is_local()) {
            pairing::check(&*files, &root, folder)?;
        }
        let catalog = home.open(&root.to_string(), &settings)?;
        if root.is_local() {
            home.signpost(Path::new(root.path()))?;
        }
        let warehouse = Arc::new(Warehouse::open(files.clone(), root.clone(), catalog.coordinator())?);
        if catalog.is_foreign() {
            // Hive 4 has a second warehouse for managed tables.
            allowed_paths.extend(catalog.database(DEFAULT_DATABASE)?.managed_location.and_then(|it| it.parse().ok()));
        }
        allowed_paths.push(root);
        let hbase = AllowedHosts {
            listed: skep_hbase::listed_servers(&settings, &allowed_hbase)?,
            loopback: allow_local_hbase,
        };
        let guard = PathGuard::confined(files, &allowed_paths, &private)?.with_hbase(hbase);
        let access = Access { warehouse, catalog, guard, settings, cancelled: Default::default() };
        // Other tables must stay usable. Whoever opens the one at fault gets the error.
        if let Err(cause) = access.recover() {
            tracing::warn!("Could not clear up after an earlier run: {cause}");
        }

        let memory_limit = memory_limit.unwrap_or_else(default_memory_limit);
        // Unless it is bounded, the first task to merge its spilled groups takes all the memory that is left.
        let merged_files = (memory_limit / threads / MERGED_FILE_BYTES).max(2);
        let environment = RuntimeEnvBuilder::new()
            .with_disk_manager_builder(DiskManagerBuilder::default().with_temp_file_factory(Arc::new(NamelessFiles)))
            .with_memory_pool(Arc::new(Memory::new(memory_limit, access.warehouse.cache.clone())))
            .with_max_spill_merge_fan_in(merged_files);
        let planner = skep_optimizer::session_state(environment.build_arc().map_err(from_datafusion)?, threads);
        let planner = SessionStateBuilder::from(planner).with_optimizer_rule(Arc::new(ReadFewRows)).build();
        let runtime = Builder::new_multi_thread()
            .worker_threads(threads)
            .thread_name("skep-engine")
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        let (runtime, owned_runtime) = (runtime.handle().clone(), Some(runtime));
        Ok(Self(Arc::new(Shared {
            access,
            activity: Activity::default(),
            allow_scripts,
            planner,
            threads,
            memory_limit,
            cluster,
            queue: Queue::new(memory_limit, threads),
            runtime,
            upkeep: OnceLock::new(),
            owned_runtime,
        })))
    }

    /// Compacts and cleans transactional tables, and times out their writers, for as long as the engine is open.
    pub fn start_upkeep(&self) -> Result<()> {
        Upkeep::start(&self.0.access).map(|upkeep| drop(self.0.upkeep.set(upkeep)))
    }

    /// Expires tables and partitions that have a lifecycle, for as long as the engine is open.
    pub fn start_expiry(&self) -> Result<()> {
        crate::ddl::lifecycle::start(self)
    }

    /// Starts a session with the engine's settings, in the default database.
    pub fn session(&self, user: &str, client: Client) -> Session {
        Session::new(
            self.clone(),
            Visitor { user: user.to_owned(), roles: Roles::all(), address: String::new() },
            client,
        )
    }

    /// Starts a network client's session, which is held to the visitor's roles.
    pub fn session_for(&self, visitor: Visitor) -> Session {
        Session::new(self.clone(), visitor, Client::Network)
    }

    pub fn activity(&self) -> &Activity {
        &self.0.activity
    }

    /// Whether network clients can reach a path.
    pub fn exposes(&self, location: &Location) -> bool {
        self.0.access.guard.check(location).is_ok()
    }

    /// The bytes that operators hold now, and the most that they may.
    pub fn memory(&self) -> (usize, usize) {
        (self.0.planner.runtime_env().memory_pool.reserved(), self.0.memory_limit)
    }

    /// The catalog, without any session's temporary tables.
    pub fn catalog(&self) -> &dyn Catalog {
        self.0.access.catalog.as_ref()
    }

    /// The memory that the column cache holds.
    pub fn cached_bytes(&self) -> usize {
        self.0.access.warehouse.cache.bytes()
    }

    pub fn warehouse(&self) -> &Location {
        &self.0.access.warehouse.root
    }

    /// Runs `work` on a thread with a large stack, where it may block. A panic becomes its error.
    pub(crate) async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let task = self.0.runtime.spawn_blocking(|| catch_unwind(AssertUnwindSafe(work)).map_err(panic_error)?);
        task.await.map_err(|_| error!(Cancelled, "Skep is shutting down"))?
    }
}

impl Drop for Shared {
    /// The last owner may be one of the runtime's own threads, which cannot wait for it.
    fn drop(&mut self) {
        self.owned_runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// A write keeps a file open for each of many partitions, and the usual limit is only 1,024.
fn raise_open_file_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls use only the structure that they are given.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

pub(crate) fn panic_error(payload: Box<dyn Any + Send>) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    error!(Internal, "Internal error in Skep: {}", text.unwrap_or("a panic"))
}
