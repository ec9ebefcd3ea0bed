//! The seam for databases.
