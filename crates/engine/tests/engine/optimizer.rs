//! Random plans must give the same rows with our rules and operators as with none.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, Float64Array, Int32Array, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::SchemaRef;
use arrow::util::display::array_value_to_string;
use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{NullEquality, Result, Statistics, internal_datafusion_err};
use datafusion::datasource::provider_as_source;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder, TaskContext};
use datafusion::functions_aggregate::expr_fn::{count, min, sum};
use datafusion::functions_window::expr_fn::rank;
use datafusion::logical_expr::ExprFunctionExt;
use datafusion::logical_expr::rollup;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, Join, JoinConstraint, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, TableType, binary_expr, col, lit,
};
use datafusion::physical_plan::{ExecutionPlan, collect, displayable};
use datafusion::prelude::SessionConfig;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use skep_optimizer::{OperatorCodec, session_state};

const STRINGS: [&str; 5] = ["", "a", "b", "a string too long for its view", "another string too long for its view"];
const WIDE: [i64; 6] = [0, 1, 5_000, 1 << 40, i64::MIN, i64::MAX];

/// A table that claims any size, so that small ones get the plans of large ones.
#[derive(Debug)]
struct Table {
    rows: MemTable,
    claimed: usize,
}

#[async_trait]
impl TableProvider for Table {
    fn schema(&self) -> SchemaRef {
        self.rows.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        let mut statistics = Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(self.claimed));
        // Half of the tables say that their values repeat.
        for column in statistics.column_statistics.iter_mut().filter(|_| self.claimed.ilog10().is_multiple_of(2)) {
            column.distinct_count = Precision::Inexact(6);
        }
        Some(statistics)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        columns: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.rows.scan(state, columns, &[], None).await
    }
}

fn scan(partitions: Vec<Vec<RecordBatch>>, claimed: usize) -> LogicalPlanBuilder {
    let rows = MemTable::try_new(partitions[0][0].schema(), partitions).unwrap();
    LogicalPlanBuilder::scan("t", provider_as_source(Arc::new(Table { rows, claimed })), None).unwrap()
}

/// A column's name starts with a letter for its type.
struct Generator {
    random: StdRng,
    names: usize,
}

impl Generator {
    fn name(&mut self, letter: &str) -> String {
        self.names += 1;
        format!("{letter}{}", self.names)
    }

    fn values<T: Copy>(&mut self, choices: &[T], rows: usize) -> Vec<Option<T>> {
        let nulls = *[0.0, 0.2].choose(&mut self.random).unwrap();
        (0..rows)
            .map(|_| choices.choose(&mut self.random).copied().filter(|_| !self.random.random_bool(nulls)))
            .collect()
    }

    fn batch(&mut self) -> RecordBatch {
        let (rows, wide) = (self.random.random_range(0..5), self.random.random_range(2..=WIDE.len()));
        let columns: [(_, ArrayRef, _); 3] = [
            ("i", Arc::new(Int32Array::from(self.values(&[-1, 0, 1, 2, 3, 70], rows))), true),
            ("w", Arc::new(Int64Array::from(self.values(&WIDE[..wide], rows))), true),
            ("s", Arc::new(StringViewArray::from(self.values(&STRINGS, rows))), true),
        ];
        RecordBatch::try_from_iter_with_nullable(columns).unwrap()
    }

    fn table(&mut self) -> LogicalPlan {
        let partitions = (0..self.random.random_range(1..3)).map(|_| vec![self.batch(), self.batch()]).collect();
        let renamed = ["i", "w", "s"].map(|letter| col(letter).alias(self.name(letter)));
        scan(partitions, 10usize.pow(self.random.random_range(0..9))).project(renamed).unwrap().build().unwrap()
    }

    fn column(&mut self, plan: &LogicalPlan, letter: &str) -> Expr {
        let columns: Vec<_> =
            plan.schema().columns().into_iter().filter(|column| column.name.starts_with(letter)).collect();
        Expr::Column(columns.choose(&mut self.random).unwrap().clone())
    }

    fn condition(&mut self, left: &LogicalPlan, right: &LogicalPlan) -> Expr {
        let letter = ["i", "i", "w", "s"].choose(&mut self.random).unwrap();
        let (a, b) = (self.column(left, letter), self.column(right, letter));
        match self.random.random_range(0..14) {
            0 => a.lt(b),
            1 => a.not_eq(b),
            2 => binary_expr(a, Operator::IsNotDistinctFrom, b),
            3 => b.is_null().or(self.column(left, "i").gt(lit(0))),
            4 => self.column(right, "i").lt(lit(3)),
            5 if left != right => (self.column(left, "i") + lit(1)).eq(self.column(right, "i")),
            6 => !(self.condition(left, right).or(!self.condition(left, right))),
            7 => {
                let common = self.condition(left, right);
                common.clone().and(self.condition(left, right)).or(self.condition(left, right).and(common))
            }
            _ => a.eq(b),
        }
    }

    fn join(&mut self, tables: usize) -> LogicalPlan {
        use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightSemi};
        let split = if self.random.random() { tables - 1 } else { self.random.random_range(1..tables) };
        let (left, right) = (self.plan(split), self.plan(tables - split));
        let kinds =
            [Inner, Inner, Inner, Inner, Left, Left, Right, Full, LeftSemi, LeftAnti, RightSemi, RightAnti, LeftMark];
        let kind = *kinds.choose(&mut self.random).unwrap();
        let count = *[0, 1, 1, 1, 1, 2, 2, 3].choose(&mut self.random).unwrap();
        let condition = conjunction((0..count).map(|_| self.condition(&left, &right)));
        let nulls = NullEquality::NullEqualsNothing;
        let join =
            Join::try_new(left.into(), right.into(), Vec::new(), condition, kind, JoinConstraint::On, nulls, false);
        let join = LogicalPlan::Join(join.unwrap());
        let rename = |column: datafusion::common::Column| match column.name == "mark" {
            true => Expr::Column(column).alias(self.name("m")),
            false => Expr::Column(column),
        };
        let columns: Vec<_> = join.schema().columns().into_iter().map(rename).collect();
        LogicalPlanBuilder::from(join).project(columns).unwrap().build().unwrap()
    }

    fn plan(&mut self, tables: usize) -> LogicalPlan {
        let plan = if tables == 1 { self.table() } else { self.join(tables) };
        let builder = LogicalPlanBuilder::from(plan.clone());
        match self.random.random_range(0..10) {
            0 | 1 => builder.filter(self.condition(&plan, &plan)),
            2 => {
                let keys = ["i", "s"].map(|letter| self.column(&plan, letter));
                let totals = [sum(self.column(&plan, "w")).alias(self.name("w")), count(lit(1)).alias(self.name("n"))];
                builder.aggregate(keys, totals)
            }
            5 if tables > 1 => {
                let keys = ["i", "s"].map(|letter| self.column(&plan, letter));
                let value = self.column(&plan, "w");
                let counted = if self.random.random() { value.clone() } else { value.clone().is_null() };
                builder.aggregate(keys, [min(value).alias(self.name("w")), count(counted).alias(self.name("n"))])
            }
            4 => {
                let keys = ["i", "s", "w"].map(|letter| self.column(&plan, letter));
                let total = self.name("n");
                let shown = keys.iter().cloned().chain([col(&total)]).collect::<Vec<_>>();
                builder.aggregate([rollup(keys.into())], [count(lit(1)).alias(total)]).unwrap().project(shown)
            }
            3 => {
                let (name, up, nulls_first) = (self.name("r"), self.random.random(), self.random.random());
                let groups = (0..self.random.random_range(0..2)).map(|_| self.column(&plan, "s")).collect();
                let call = rank().partition_by(groups).order_by(vec![self.column(&plan, "i").sort(up, nulls_first)]);
                let ranked = builder.window([call.build().unwrap().alias(&name)]).unwrap();
                ranked.filter(col(name).lt_eq(lit(self.random.random_range(1..5u64))))
            }
            _ => Ok(builder),
        }
        .and_then(LogicalPlanBuilder::build)
        .unwrap()
    }
}

#[derive(Debug)]
struct Codec;

impl PhysicalExtensionCodec for Codec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Arc<dyn ExecutionPlan>],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        OperatorCodec { outer: self }.decode(bytes, inputs, context, converter)
    }

    fn try_encode(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        bytes: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let encoded = OperatorCodec { outer: self }.encode(plan.as_ref(), converter)?;
        bytes.extend(encoded.ok_or_else(|| internal_datafusion_err!("{} has no codec", plan.name()))?);
        Ok(())
    }
}

/// DataFusion as it comes, but with no rules on logical plans, so that it joins by nested loops.
fn plain_state() -> SessionState {
    let config = SessionConfig::new().with_target_partitions(1);
    SessionStateBuilder::new().with_config(config).with_default_features().with_optimizer_rules(Vec::new()).build()
}

fn our_state(threads: usize, batch_size: usize, memory: usize) -> SessionState {
    let mut state = session_state(
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(memory))).build_arc().unwrap(),
        threads,
    );
    *state.config_mut() = state.config().clone().with_batch_size(batch_size);
    state
}

async fn rows(plan: Arc<dyn ExecutionPlan>, state: &SessionState) -> Result<Vec<Vec<Option<String>>>> {
    let mut rows: Vec<Vec<_>> = Vec::new();
    for batch in collect(plan, state.task_ctx()).await? {
        let cell = |column: &ArrayRef, row| column.is_valid(row).then(|| array_value_to_string(column, row).unwrap());
        rows.extend((0..batch.num_rows()).map(|row| batch.columns().iter().map(|column| cell(column, row)).collect()));
    }
    rows.sort();
    Ok(rows)
}

async fn run(plan: &LogicalPlan, state: &SessionState) -> Result<Vec<Vec<Option<String>>>> {
    rows(state.create_physical_plan(plan).await?, state).await
}

fn plans() -> u64 {
    std::env::var("SKEP_TEST_PLANS").map_or(100, |count| count.parse().unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn random_plans_give_the_same_rows_here_and_when_sent_elsewhere() {
    let plain = plain_state();
    for seed in 0..plans() {
        let mut generator = Generator { random: StdRng::seed_from_u64(seed), names: 0 };
        let plan = generator.plan([2, 2, 3, 3, 4, 5, 6][seed as usize % 7]);
        let state = our_state([1, 2, 8][seed as usize % 3], [3, 8192][seed as usize % 2], 1 << 30);
        let ours = state.create_physical_plan(&plan).await.unwrap();
        let story = format!("seed {seed}\n{plan}\n{}", displayable(ours.as_ref()).indent(true));
        let bytes = physical_plan_to_bytes_with_extension_codec(Arc::clone(&ours), &Codec).unwrap();
        let sent = physical_plan_from_bytes_with_extension_codec(&bytes, &plain.task_ctx(), &Codec).unwrap();
        let expected = run(&plan, &plain).await.unwrap();
        assert_eq!(rows(ours, &state).await.unwrap(), expected, "{story}");
        assert_eq!(rows(sent, &state).await.unwrap(), expected, "{story}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn groups_that_are_made_below_joins_give_the_same_rows() {
    let (plain, state) = (plain_state(), our_state(2, 8192, 1 << 30));
    let mut grouped_early = 0;
    for seed in 0..plans() {
        let mut generator = Generator { random: StdRng::seed_from_u64(seed), names: 0 };
        let joined = generator.join(2 + seed as usize % 3);
        let (key, value) = (generator.column(&joined, "s"), generator.column(&joined, "w"));
        let calls = [sum(value.clone()), min(value.clone()), count(if seed % 2 == 0 { value } else { lit(1) })];
        let keys = if seed % 5 == 0 { rollup(vec![key]) } else { key };
        let plan = LogicalPlanBuilder::from(joined).aggregate([keys], calls).unwrap().build().unwrap();
        let ours = state.create_physical_plan(&plan).await.unwrap();
        let shown = displayable(ours.as_ref()).indent(true).to_string();
        if shown.contains("part of") {
            grouped_early += 1;
            assert_eq!(rows(ours, &state).await.unwrap(), run(&plan, &plain).await.unwrap(), "seed {seed}\n{shown}");
        }
    }
    assert!(grouped_early >= 5, "{grouped_early}");
}

#[tokio::test(flavor = "multi_thread")]
async fn more_tables_than_are_searched_exhaustively_give_the_same_rows() {
    for tables in [12, 70] {
        let mut generator = Generator { random: StdRng::seed_from_u64(tables), names: 0 };
        let mut table = |at| {
            let keys: ArrayRef = Arc::new(Int32Array::from_iter_values((0..80).filter(|&key| key != at as i32)));
            let rows = RecordBatch::try_from_iter([("k", keys)]).unwrap();
            let claimed = 10usize.pow(generator.random.random_range(0..8));
            scan(vec![vec![rows]], claimed).project([col("k").alias(format!("k{at}"))]).unwrap()
        };
        let mut plan = table(0);
        for at in 1..tables {
            let on = col(format!("k{}", at / 2)).eq(col(format!("k{at}")));
            plan = plan.join_on(table(at).build().unwrap(), JoinType::Inner, [on]).unwrap();
        }
        let found = run(&plan.build().unwrap(), &our_state(2, 8192, 1 << 30)).await.unwrap();
        assert_eq!(found.len() as u64, 80 - tables);
        assert!(found.iter().all(|row| row.len() as u64 == tables && row.iter().all(|key| *key == row[0])));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn joins_on_ranges_give_the_rows_of_nested_loops() {
    use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, RightAnti, RightSemi};
    let numbers = Vec::from_iter(-40..40);
    for seed in 0..64 {
        let mut generator = Generator { random: StdRng::seed_from_u64(seed), names: 0 };
        let mut table = |name: &str| {
            let doubles = generator.values(&[0.0, -0.0, -1.5, 2.5, f64::NAN, f64::INFINITY], 200);
            let columns: [(_, ArrayRef); 5] = [
                ("k", Arc::new(Int32Array::from(generator.values(&[0, 1], 200)))),
                ("i", Arc::new(Int32Array::from(generator.values(&numbers, 200)))),
                ("j", Arc::new(Int32Array::from(generator.values(&numbers, 200)))),
                ("f", Arc::new(Float64Array::from(doubles))),
                ("s", Arc::new(StringViewArray::from(generator.values(&STRINGS, 200)))),
            ];
            let rows = RecordBatch::try_from_iter(columns.map(|(letter, values)| (format!("{name}{letter}"), values)));
            scan(vec![vec![rows.unwrap()]], generator.random.random_range(1..1000))
        };
        let (left, right) = (table("a"), table("b").build().unwrap());
        let narrow = [col("ai").gt_eq(col("bi")), (col("bi") + lit(2)).gt(col("ai"))];
        let others = [
            col("ak").eq(col("bk")),
            col("ai").lt_eq(col("bj")),
            col("bj").lt(col("aj")),
            col("af").gt_eq(col("bf")),
            col("af").lt_eq(col("bf")),
            col("as").gt(col("bs")),
            (col("ai") + col("bi")).lt(col("bj")),
        ];
        let others = others.choose_multiple(&mut generator.random, 1 + seed as usize % 3).cloned();
        let on = narrow.into_iter().take(generator.random.random_range(0..4)).chain(others);
        let kind = [Inner, Left, Full, LeftSemi, LeftAnti, RightSemi, RightAnti, LeftMark][seed as usize % 8];
        let plan = left.join_on(right, kind, on).unwrap().build().unwrap();
        let state = our_state(2, [50, 8192][seed as usize / 8 % 2], 1 << 30);
        assert!(run(&plan, &state).await.unwrap() == run(&plan, &plain_state()).await.unwrap(), "seed {seed}\n{plan}");
    }
}

/// Two partitions of 20,000 rows, with the key `k` that `key` gives for each row's number.
fn numbered(key: fn(i64) -> i64) -> LogicalPlanBuilder {
    let batch = |start: i64| {
        let keys: ArrayRef = Arc::new(Int64Array::from_iter_values((start..start + 1000).map(key)));
        RecordBatch::try_from_iter([("k", keys)]).unwrap()
    };
    scan([0, 20_000].map(|start| (start..start + 20_000).step_by(1000).map(batch).collect()).into(), 40_000)
}

#[tokio::test(flavor = "multi_thread")]
async fn groups_survive_being_sent_on_early_moved_and_spilled() {
    let rising = |row| row / 3;
    let falling = |row: i64| -row / 3;
    let scattered = |row| row * 7919 % 30_011;
    let spreading = |row| if row % 20_000 < 15_000 { row % 5000 } else { row % 5000 * 1_000_003 };
    let leaping = |row| row / 3 + row / 1000 % 7 * 100_000_000;
    for key in [rising, falling, leaping, scattered, spreading] {
        let plan = numbered(key).aggregate([col("k")], [count(lit(1)), sum(col("k"))]).unwrap().build().unwrap();
        let expected = run(&plan, &plain_state()).await.unwrap();
        for memory in [1 << 30, 1_000_000, 1] {
            assert!(run(&plan, &our_state(2, 1000, memory)).await.unwrap() == expected);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_that_does_not_fit_spills_and_gives_the_same_rows() {
    use JoinType::{Full, Inner, LeftMark, LeftSemi, RightAnti};
    for kind in [Inner, Full, LeftSemi, RightAnti, LeftMark] {
        let left = numbered(|row| row / 2).project([col("k").alias("a")]).unwrap();
        let right = numbered(|row| row * 3 - 100).project([col("k").alias("b")]).unwrap().build().unwrap();
        let plan = left.join_on(right, kind, [col("a").eq(col("b"))]).unwrap().build().unwrap();
        let expected = run(&plan, &our_state(2, 1000, 1 << 30)).await.unwrap();
        // Room for the rows but not their index, and then not even for a sixteenth of them.
        for memory in [500_000, 50_000] {
            let state = our_state(2, 1000, memory);
            let join = state.create_physical_plan(&plan).await.unwrap();
            assert!(rows(Arc::clone(&join), &state).await.unwrap() == expected, "{kind} in {memory} bytes");
            assert!(join.exists(|node| Ok(node.metrics().and_then(|all| all.spill_count()) > Some(0))).unwrap());
            assert_eq!(state.runtime_env().memory_pool.reserved(), 0);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_join_fails_if_the_rows_of_one_key_do_not_fit() {
    let side = |name| numbered(|_| 7).project([col("k").alias(name)]).unwrap();
    let plan = side("a").join_on(side("b").build().unwrap(), JoinType::Inner, [col("a").eq(col("b"))]).unwrap();
    let state = our_state(2, 1000, 50_000);
    let error = run(&plan.build().unwrap(), &state).await.unwrap_err().to_string();
    assert!(error.contains("the smaller side of a join"), "{error}");
    assert_eq!(state.runtime_env().memory_pool.reserved(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn shared_groups_that_do_not_fit_are_read_from_disk_by_each_use() {
    let table = numbered(|row| row / 2);
    let counts = |key: &str| {
        let counts =
            table.clone().project([col("k").alias(key)]).unwrap().aggregate([col(key)], [count(lit(1)).alias("n")]);
        counts.unwrap().project([col(key).alias("k"), col("n")]).unwrap()
    };
    let plan = counts("a").union(counts("b").build().unwrap()).unwrap().build().unwrap();
    let expected = run(&plan, &plain_state()).await.unwrap();
    for memory in [1 << 30, 1_200_000] {
        let state = our_state(2, 1000, memory);
        let ours = state.create_physical_plan(&plan).await.unwrap();
        assert_eq!(displayable(ours.as_ref()).indent(false).to_string().matches("SharedExec: 1").count(), 2);
        assert!(rows(ours, &state).await.unwrap() == expected);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn an_exchange_that_spills_from_several_threads_ends() {
    let ranked = rank().partition_by(vec![col("k")]).order_by(vec![col("k").sort(true, true)]).build().unwrap();
    let plan = numbered(|row| row / 2).window([ranked]).unwrap().build().unwrap();
    for _ in 0..20 {
        let state = our_state(2, 1000, 1);
        let exchange = state.create_physical_plan(&plan).await.unwrap();
        let batches = tokio::time::timeout(Duration::from_secs(120), collect(exchange, state.task_ctx())).await;
        assert_eq!(batches.unwrap().unwrap().iter().map(RecordBatch::num_rows).sum::<usize>(), 40_000);
    }
}
