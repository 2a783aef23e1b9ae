//! The flags that every command takes, and the engine that they open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytesize::ByteSize;
use clap::Args;
use skep_catalog::Home;
use skep_engine::Options;
use skep_storage::{FileSystems, LocalFileSystem, Location, default_file_system};
use skep_types::{Error, Result, Settings};

const WAREHOUSE_SETTING: &str = "hive.metastore.warehouse.dir";

#[derive(Args, Clone)]
#[command(next_help_heading = "Warehouse")]
pub struct WarehouseFlags {
    /// The folder of the tables, which may be hdfs:// or s3a:// [default: the one that --catalog knows,
    /// hive.metastore.warehouse.dir, or ./warehouse]
    #[arg(long, value_name = "DIR", env = "SKEP_WAREHOUSE")]
    pub warehouse: Option<String>,
    /// The catalog: postgresql://USER@HOST/DATABASE, thrift://HOST:PORT for a Hive Metastore, or a local folder
    /// [default: hive.metastore.uris, or the warehouse]
    #[arg(long, value_name = "URL", env = "SKEP_CATALOG", hide_env_values = true)]
    pub catalog: Option<String>,
    /// Give a setting a value
    #[arg(long, value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub hiveconf: Vec<(String, String)>,
    /// The folder of hive-site.xml [default: $HIVE_HOME/conf]
    #[arg(long, value_name = "DIR", env = "HIVE_CONF_DIR")]
    config: Option<PathBuf>,
    /// What sorts, joins and aggregates may hold in all, such as 8GiB
    #[arg(long, value_name = "SIZE")]
    memory_limit: Option<ByteSize>,
    /// How many cores to use [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
}

pub fn name_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("it must be NAME=VALUE")
}

/// A path as the user gave it. A relative one starts from the current folder.
pub fn location(path: &str) -> Result<Location> {
    Location::local(".")?.resolve(path)
}

impl WarehouseFlags {
    /// Hadoop's files, `hbase-site.xml`, `hive-site.xml`, and then `--hiveconf`.
    fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        let within = |home| std::env::var_os(home).map(|home| PathBuf::from(home).join("conf"));
        let hive = self.config.clone().or_else(|| within("HIVE_HOME"));
        let hbase = std::env::var_os("HBASE_CONF_DIR").map(PathBuf::from).or_else(|| within("HBASE_HOME"));
        let hadoop_home = || std::env::var_os("HADOOP_HOME").map(|home| PathBuf::from(home).join("etc/hadoop"));
        let hadoop = std::env::var_os("HADOOP_CONF_DIR").map(PathBuf::from).or_else(hadoop_home);
        let sites = [
            (&hadoop, "core-site.xml"),
            (&hadoop, "hdfs-site.xml"),
            (&hive, "core-site.xml"),
            (&hive, "hdfs-site.xml"),
            (&hbase, "hbase-site.xml"),
            (&hive, "hbase-site.xml"),
            (&hive, "hive-site.xml"),
        ];
        for site in
            sites.iter().filter_map(|(folder, name)| Some(folder.as_ref()?.join(name))).filter(|site| site.exists())
        {
            let xml = std::fs::read_to_string(&site).map_err(Error::from);
            xml.and_then(|xml| settings.load_xml(&xml)).map_err(|error| error.context(site.display()))?;
        }
        self.hiveconf.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        Ok(settings)
    }

    /// For a command that uses paths of its own.
    pub fn files(&self) -> Result<FileSystems> {
        Ok(FileSystems::new(Arc::new(LocalFileSystem), &mut self.settings()?))
    }

    pub fn options(&self) -> Result<Options> {
        let mut settings = self.settings()?;
        let known = match &self.warehouse {
            Some(given) => Some(given.clone()),
            None => Home::choose(self.catalog.as_deref(), &settings, Path::new(""))?.warehouse(&settings)?,
        };
        let path = known.as_deref().or(settings.get(WAREHOUSE_SETTING)).unwrap_or("warehouse");
        let follows_default = path.starts_with("hdfs:") || (known.is_none() && path.starts_with('/'));
        let folder = match default_file_system(&settings)? {
            Some(default) if follows_default => default.resolve(path)?,
            _ => location(path)?,
        };
        settings.set(WAREHOUSE_SETTING, &folder.to_string())?;
        let mut options = Options::new(folder);
        options.settings = settings;
        options.catalog.clone_from(&self.catalog);
        options.memory_limit = self.memory_limit.map(|size| size.as_u64() as usize).or(options.memory_limit);
        crate::memory::keep_within(options.memory_limit.unwrap_or_else(skep_engine::default_memory_limit));
        options.threads = self.threads.map_or(options.threads, usize::from);
        Ok(options)
    }
}
