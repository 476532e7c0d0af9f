-- These are too few for a file of orders to be rewritten, unless the mode says so.
UPDATE shop.orders SET "Status" = 'returned' WHERE id IN (7, 777, 1477);
DELETE FROM shop.orders WHERE id IN (8, 888);
UPDATE shop.documents SET title = 'filed' WHERE id IN (2, 105);
UPDATE shop.carts SET items = 1 WHERE items = -25;
INSERT INTO shop.visits VALUES ('/last', 4);
UPDATE plain.customers SET balance = 0 WHERE id = 111;
