//! Cancelling, failing and running at the limits.

use std::sync::{Arc, OnceLock};

use futures::executor::block_on;
use skep_engine::{Client, Control};
use skep_storage::Location;
use skep_types::ErrorKind;

use crate::faulty::Hooked;
use crate::support::{Fixture, create_numbers, finish, rows, run, spills};

#[test]
fn a_cancelled_write_changes_nothing() {
    let control = Arc::new(OnceLock::<Control>::new());
    let watched = control.clone();
    let cancel_on_create = move |operation: &str, _: &Location| {
        watched.get().filter(|_| operation == "create").inspect(|control| control.cancel());
        Ok(())
    };
    let fixture = Fixture::with(|options| options.files = Arc::new(Hooked(cancel_on_create)));
    let session = fixture.session(Client::Local);
    rows(&session, "create table t as select 1 a");
    let statement = block_on(session.compile("insert overwrite table t select 2")).unwrap();
    control.set(statement.control()).unwrap();
    assert_eq!(finish(statement).err().unwrap().kind, ErrorKind::Cancelled);
    assert_eq!(rows(&session, "select * from t"), ["1"]);
}

#[test]
fn an_endless_query_can_be_cancelled() {
    let fixture = Fixture::new();
    let session = fixture.session(Client::Local);
    create_numbers(&fixture, &session, 20_000);
    let sql = "select count(*) from numbers a, numbers b, numbers c where a.n + b.n + c.n < 0";
    let statement = block_on(session.compile(sql)).unwrap();
    let control = statement.control();
    let query = std::thread::spawn(|| finish(statement).err().unwrap().kind);
    while control.progress().read_rows == 0 && !query.is_finished() {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    control.cancel();
    assert_eq!(query.join().unwrap(), ErrorKind::Cancelled);
}

#[test]
fn a_panic_fails_only_its_statement() {
    // One is met in planning, and the other in running.
    for victim in ["open", "create"] {
        let hook = move |operation: &str, _: &Location| if operation == victim { panic!("on purpose") } else { Ok(()) };
        let fixture = Fixture::with(|options| options.files = Arc::new(Hooked(hook)));
        let session = fixture.session(Client::Local);
        create_numbers(&fixture, &session, 10);
        let error = run(&session, "insert into numbers select * from numbers").err().unwrap();
        assert_eq!(error.kind, ErrorKind::Internal, "{error}");
        assert_eq!(rows(&session, "drop table numbers; select 1"), ["1"]);
    }
}

#[test]
fn deep_and_long_statements_run() {
    let fixture = Fixture::new();
    let session = fixture.session(Client::Local);
    rows(&session, "create table t as select 1 a");
    let nested =
        (0..150).fold("t".to_owned(), |inner, level| format!("(select a + 1 a from {inner} limit 5) q{level}"));
    assert_eq!(rows(&session, &format!("select a from {nested}")), ["151"]);
    assert_eq!(rows(&session, &format!("select a{} from t", " + a".repeat(900))), ["901"]);
    let alternatives: String = (0..2000).map(|n| format!("a > {} or ", n + 5)).collect();
    assert_eq!(rows(&session, &format!("select a from t where {alternatives} a = 1")), ["1"]);
}

#[test]
fn sorts_and_aggregates_spill() {
    let fixture = Fixture::with(|options| options.memory_limit = Some(40 << 20));
    let session = fixture.session(Client::Local);
    create_numbers(&fixture, &session, 600_000);
    let sorted = "select n, reverse(word) padded from numbers order by padded";
    let grouped = "select count(*) from (select reverse(word) from numbers group by reverse(word)) g";
    assert_eq!(rows(&session, grouped), ["600000"]);
    assert!(spills(&session, "Sort", sorted));
}

#[test]
fn text_within_collections_counts_as_memory() {
    let fixture = Fixture::with(|options| options.memory_limit = Some(60 << 20));
    let session = fixture.session(Client::Local);
    create_numbers(&fixture, &session, 60_000);
    rows(&session, "create table t as select n, map('k', repeat(word, 20)) m from numbers");
    assert!(spills(&session, "Sort", "select * from t order by n desc"));
}
