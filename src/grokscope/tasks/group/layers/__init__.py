"""Look inside any module through hooks: where the answer appears, and whether it is a clock."""
