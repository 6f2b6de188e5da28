//! Installing, diagnosing and packaging.
