set positional-arguments

# List the recipes.
default:
    @just --list

# Run every test, or some: just test --on postgres schema
test *arguments:
    scripts/test "$@"

# Serve from source with the settings in .env (see .env.example).
dev *arguments:
    cargo run -- --env-file .env "$@"

# Build target/release/kingbase-mcp.
build:
    cargo build --release --locked
