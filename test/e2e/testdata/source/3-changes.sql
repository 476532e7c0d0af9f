-- Several changes to one key, in one transaction and in several.
BEGIN;
INSERT INTO shop.orders VALUES (2000, 'new', 1, 1);
UPDATE shop.orders SET quantity = 2 WHERE id = 2000;
DELETE FROM shop.orders WHERE id IN (2, 2000);
INSERT INTO shop.orders VALUES (2, NULL, NULL, NULL);
COMMIT;
UPDATE shop.orders SET quantity = quantity + 1 WHERE id BETWEEN 200 AND 230;
UPDATE shop.orders SET quantity = quantity + 1 WHERE id BETWEEN 220 AND 240;
DELETE FROM shop.orders WHERE id BETWEEN 235 AND 245;

-- Changed keys, of which one comes back.
UPDATE shop.orders SET id = id + 10000 WHERE id BETWEEN 300 AND 305;
UPDATE shop.orders SET id = 300 WHERE id = 10300;
UPDATE shop.lines SET sku = 'b' WHERE sku = 'a' AND order_id < 4;
DELETE FROM shop.lines WHERE sku = '東京' AND order_id > 36;

-- Large values that stay as they are, also under a new key.
UPDATE shop.documents SET title = 'signed' WHERE id IN (1, 2);
UPDATE shop.documents SET body = long_text(100) WHERE id = 3;
UPDATE shop.documents SET scan = NULL WHERE id = 4;
UPDATE shop.documents SET id = 105 WHERE id = 5;
UPDATE shop.documents SET title = 'moved' WHERE id = 105;
INSERT INTO shop.documents VALUES (20, 'draft', long_text(20), long_bytes(-20));
UPDATE shop.documents SET title = 'signed' WHERE id = 20;
DELETE FROM shop.documents WHERE id = 6;

-- A snapshot and the log give values by different code.
INSERT INTO shop.kinds SELECT (jsonb_populate_record(k, jsonb_build_object('id', id + 10))).* FROM shop.kinds k;
UPDATE shop.kinds SET usual_text = NULL, usual_number = NULL WHERE id = 1;

-- The rows of one COPY share a position in the log.
COPY shop.visits FROM STDIN;
/pay	2
/pay	2
/done	3
\.

INSERT INTO plain.customers VALUES (31, 'new', NULL, -0.10, NULL, 'short');
UPDATE plain.customers SET name = 'renamed', tier = NULL WHERE id = 10;
UPDATE plain.customers SET id = 111 WHERE id = 11;
DELETE FROM plain.customers WHERE id = 12;
