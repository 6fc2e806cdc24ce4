-- Installs whichever of the two optional extensions this PostgreSQL has, under their own names.
SELECT format('CREATE EXTENSION %I', name)
FROM pg_available_extensions
WHERE name IN ('hypopg', 'pg_stat_statements')
\gexec
