CREATE SCHEMA wide;
SELECT format('CREATE TABLE wide.t%s (id int PRIMARY KEY, name varchar(40), amount numeric(10, 2), placed timestamp,
                                      status varchar(10))', number)
FROM generate_series(1, 5000) number
\gexec
INSERT INTO wide.t5000
SELECT id, 'name ' || id, id / 7.0, timestamp '2024-01-01' + id * interval '1 minute', (ARRAY['open', 'paid'])[1 + id % 2]
FROM generate_series(1, 100000) id;
VACUUM ANALYZE wide.t5000;
