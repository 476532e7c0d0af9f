UPDATE shop.orders SET total = 0 WHERE id = 400;
ALTER TABLE shop.orders ADD coupon text, ALTER quantity TYPE bigint, ALTER total TYPE numeric(16, 2);
UPDATE shop.orders SET coupon = 'spring', quantity = 5000000000, total = 99999999999999.99 WHERE id BETWEEN 400 AND 410;

BEGIN;
UPDATE shop.carts SET items = 0;
TRUNCATE shop.carts;
INSERT INTO shop.carts SELECT md5(n::text)::uuid, -n FROM generate_series(18, 25) n;
COMMIT;

INSERT INTO shop.visits VALUES ('/', 1);

ALTER TABLE plain.customers ADD city text;
UPDATE plain.customers SET city = 'Köln' WHERE id = 20;
