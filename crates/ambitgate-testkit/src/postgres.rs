//! A real PostgreSQL server for one test.
