-- The snapshot has not reached most of these rows, and will still send them as they were.
UPDATE shop.orders SET "Status" = 'sent' WHERE id % 10 = 0;
DELETE FROM shop.orders WHERE id % 100 = 1;
INSERT INTO shop.orders (id, quantity, total) SELECT n, 1, 0.05 FROM generate_series(1501, 1520) n;
UPDATE shop.lines SET price = price + 1 WHERE order_id < 5;
UPDATE shop.documents SET title = 'read' WHERE id = 1;
INSERT INTO shop.visits VALUES ('/', 1), ('/', 1);

UPDATE plain.customers SET active = NOT active WHERE id < 5;
DELETE FROM plain.customers WHERE id = 5;
