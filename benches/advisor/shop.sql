-- An application's tables, with their primary keys and nothing else.
SELECT setseed(0.25);

CREATE TYPE job_state AS ENUM ('queued', 'running', 'failed', 'done');

CREATE TABLE accounts (
    id bigint PRIMARY KEY, email text NOT NULL, display_name text NOT NULL, phone varchar(20), country char(2) NOT NULL,
    profile jsonb NOT NULL, created_at timestamptz NOT NULL, last_seen_at timestamptz, deleted_at timestamptz);
INSERT INTO accounts
SELECT n, 'User' || n || '@Example.com', initcap(substr(md5(n::text), 1, 12)), '+86' || 13000000000 + n::bigint * 7919 % 999999999,
       (ARRAY['CN', 'US', 'DE', 'JP', 'BR'])[1 + n % 5], jsonb_build_object('crm_id', 'C' || n, 'plan', n % 3),
       timestamptz '2024-01-01' + n * interval '3 min', timestamptz '2025-06-01' - random() * interval '300 days',
       CASE WHEN random() < 0.02 THEN timestamptz '2025-01-01' END
FROM generate_series(1, 200000) n;

CREATE TABLE products (
    id int PRIMARY KEY, sku varchar(24) NOT NULL, name text NOT NULL, category_id int NOT NULL,
    price numeric(10, 2) NOT NULL, stock int NOT NULL, description text);
INSERT INTO products
SELECT n, upper(substr(md5('s' || n), 1, 10)), initcap(substr(md5('p' || n), 1, 16)), 1 + n % 400,
       round((1 + random() * 500)::numeric, 2), (random() * 200)::int, repeat(md5(n::text), 4)
FROM generate_series(1, 80000) n;

CREATE TABLE orders (
    id bigint PRIMARY KEY, account_id bigint NOT NULL, status text NOT NULL, total numeric(12, 2) NOT NULL,
    placed_at timestamptz NOT NULL, shipped_at timestamptz, tracking_code text, note text);
INSERT INTO orders
SELECT n, 1 + (random() * 199999)::int,
       CASE WHEN luck < 0.004 THEN 'pending' WHEN luck < 0.01 THEN 'paid' WHEN luck < 0.05 THEN 'cancelled' ELSE 'delivered' END,
       round((5 + random() * 900)::numeric, 2), timestamptz '2024-01-01' + n * interval '90 s',
       CASE WHEN luck >= 0.01 THEN timestamptz '2024-01-02' + n * interval '90 s' END, 'sf' || substr(md5('t' || n), 1, 12), md5(n::text)
FROM (SELECT n, random() AS luck FROM generate_series(1, 500000) n) drawn;

CREATE TABLE order_items (
    id bigint PRIMARY KEY, order_id bigint NOT NULL, product_id int NOT NULL, quantity int NOT NULL, price numeric(10, 2) NOT NULL);
INSERT INTO order_items
SELECT n, (n + 1) / 2, 1 + (random() * 79999)::int, 1 + n % 4, round((1 + random() * 500)::numeric, 2)
FROM generate_series(1, 1000000) n;

CREATE TABLE jobs (
    id bigint PRIMARY KEY, state job_state NOT NULL, priority int NOT NULL, run_at timestamptz NOT NULL,
    attempts int NOT NULL, payload text);
INSERT INTO jobs
SELECT n, (CASE WHEN luck < 0.003 THEN 'queued' WHEN luck < 0.004 THEN 'running' WHEN luck < 0.01 THEN 'failed' ELSE 'done' END)::job_state,
       n % 10, timestamptz '2025-01-01' + random() * interval '150 days', n % 3, repeat(md5(n::text), 2)
FROM (SELECT n, random() AS luck FROM generate_series(1, 400000) n) drawn;

CREATE TABLE events (at timestamptz NOT NULL, account_id bigint NOT NULL, kind text NOT NULL, detail text);
INSERT INTO events
SELECT timestamptz '2025-01-01' + n * interval '15 s', 1 + (random() * 199999)::int,
       (ARRAY['view', 'search', 'cart', 'login'])[1 + n % 4], md5(n::text)
FROM generate_series(1, 800000) n;
