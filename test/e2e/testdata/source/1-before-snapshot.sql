-- Debezium sends the tables of shop with their schemas, and those of plain without.
CREATE SCHEMA shop;
CREATE SCHEMA plain;

CREATE TABLE shop.orders (id bigint PRIMARY KEY, "Status" text DEFAULT 'new', quantity integer, total numeric(10, 2));
INSERT INTO shop.orders SELECT n, 'paid', n % 7, n * 1.25 FROM generate_series(1, 1500) n;

CREATE TABLE shop.lines (order_id integer, sku text, price numeric(8, 3), PRIMARY KEY (sku, order_id));
INSERT INTO shop.lines SELECT n, sku, n / 8.0 FROM generate_series(1, 40) n, unnest(ARRAY['a', 'größe "L"', '東京']) sku;

-- Values this large are kept outside their row, and are left out of an update that does not change them.
CREATE TABLE shop.documents (id integer PRIMARY KEY, title text, body text, scan bytea);
ALTER TABLE shop.documents ALTER body SET STORAGE EXTERNAL, ALTER scan SET STORAGE EXTERNAL;
CREATE FUNCTION long_text(seed integer) RETURNS text RETURN repeat(md5(seed::text), 100);
CREATE FUNCTION long_bytes(seed integer) RETURNS bytea RETURN decode(repeat(md5(seed::text), 200), 'hex');
INSERT INTO shop.documents SELECT n, 'draft', long_text(n), long_bytes(-n) FROM generate_series(1, 12) n;

CREATE TABLE shop.carts (id uuid PRIMARY KEY, items integer);
INSERT INTO shop.carts SELECT md5(n::text)::uuid, n FROM generate_series(1, 20) n;

-- This has no key, and has equal rows.
CREATE TABLE shop.visits (page text, seconds integer);
INSERT INTO shop.visits VALUES ('/', 1), ('/', 1), ('/cart', NULL);

CREATE TABLE shop.kinds (
    id integer PRIMARY KEY, small smallint, big bigint, single real, wide double precision, yes boolean,
    money numeric(12, 2), huge numeric(38, 10), free numeric,
    day date, clock time, local timestamp, local_millis timestamp(3), instant timestamptz,
    words text, code varchar(8), bytes bytea, token uuid, document jsonb,
    numbers integer[], tags text[], prices numeric(6, 2)[], days date[],
    usual_text text DEFAULT 'usual', usual_number integer DEFAULT 7
);
-- No value of free ends in a zero, since Debezium drops those from a numeric that has no scale.
INSERT INTO shop.kinds VALUES
    (1, 1, 2, 1.5, 0.1, true, 12.50, 1.5, 3.14159,
     '2026-03-04', '10:00:00.250001', '2026-03-04 10:00:00.250001', '2026-03-04 10:00:00.25', '2026-03-04 10:00:00.250001+05:30',
     E'größe "東京" 🙂\n\t\\', 'abc', '\x00ff10', 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"b": [1.10, null], "a": "é"}',
     '{1,NULL,3}', '{a,"b c",NULL}', '{1.50,-0.01}', '{2026-03-04}', DEFAULT, DEFAULT),
    (2, -32768, -9223372036854775808, -0.25, -1.7976931348623157e308, false, -9999999999.99, -9999999999999999999999999999.9999999999, -0.000000000000000000001,
     '1500-02-28', '00:00:00', '1969-12-31 23:59:59.999999', '1969-12-31 23:59:59.999', '1969-12-31 23:59:59.5+00',
     '', '', '', '00000000-0000-0000-0000-000000000000', '"text"', '{}', '{}', '{}', '{}', '', 0),
    (3, 32767, 9223372036854775807, 16777216, 5e-324, true, 0, 0.0000000001, 123456789012345678901234567890123456789012345.6,
     '9999-12-30', '23:59:59.999999', '9999-12-30 23:59:59.999999', '2026-03-04 00:00:00', '9999-12-30 23:59:59.999999+00',
     'null', '0x41', '\x5c78', 'ffffffff-ffff-ffff-ffff-ffffffffffff', '[]', '{-2147483648}', '{""}', '{NULL}', '{1969-12-31}', 'other', -1);
INSERT INTO shop.kinds (id, usual_text, usual_number) VALUES (4, NULL, NULL);

CREATE TABLE plain.customers (id integer PRIMARY KEY, name text, active boolean, balance numeric(10, 2), tier text DEFAULT 'basic', notes text);
ALTER TABLE plain.customers ALTER notes SET STORAGE EXTERNAL;
INSERT INTO plain.customers SELECT n, 'customer ' || n, n % 2 = 0, n * 0.5, nullif('gold', CASE WHEN n < 3 THEN 'gold' END), long_text(n) FROM generate_series(1, 30) n;

CREATE PUBLICATION shop FOR TABLES IN SCHEMA shop;
CREATE PUBLICATION plain FOR TABLES IN SCHEMA plain;
