-- The benchmark's database. psql variable: tables.
CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, city text, balance numeric(12, 2), joined timestamptz);
INSERT INTO customers
SELECT n, 'customer-' || n || '.', 'city ' || n % 300, n % 9973 / 7.0, timestamptz '2024-01-01' + n * interval '7 minutes'
FROM generate_series(1, 50000) n;

CREATE TABLE orders (id int PRIMARY KEY, customer_id int NOT NULL, status text NOT NULL, total numeric(12, 2));
INSERT INTO orders SELECT n, n * 31 % 50000 + 1, 'status ' || n % 7, n % 5003 FROM generate_series(1, 200000) n;

-- Half in each schema, since DBHub lists no more than 1,000 tables.
CREATE SCHEMA app;
CREATE SCHEMA archive;
SELECT format('CREATE TABLE %s.table_%s (id serial PRIMARY KEY, label varchar(40) NOT NULL, amount numeric, noted date)', home, n)
FROM generate_series(1, :tables / 2) n, unnest(ARRAY['app', 'archive']) home \gexec
VACUUM ANALYZE;
