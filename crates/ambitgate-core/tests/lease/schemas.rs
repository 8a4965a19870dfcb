//! The committed schemas are those that the code describes.

use std::fs;

use ambitgate_core::lease::Shape;
use ambitgate_testkit::repository;

#[test]
fn no_committed_schema_is_stale() {
    for shape in Shape::ALL {
        let path = repository().join(format!("schemas/{shape}.schema.json"));
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            fs::write(&path, shape.schema_text()).unwrap();
        }
        let is_current = fs::read_to_string(&path).is_ok_and(|text| text == shape.schema_text());
        assert!(is_current, "{} is stale; run this test with UPDATE_SCHEMAS=1", path.display());
    }
}
