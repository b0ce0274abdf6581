-- A store as turnfold 0.1.0 writes it. Only the times of expiry are changed, to the year 2286.
PRAGMA auto_vacuum = FULL;
PRAGMA user_version = 1;
CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB NOT NULL, expires REAL NOT NULL);
CREATE INDEX by_expiry ON entries (expires);
INSERT INTO entries VALUES (
  'conversation:10d59ce718a2d4640a346c1c30e570f6536eabd266215b6d2aa6dd6e55e80b75',
  CAST('{"calibration":1,"learned":null,"folded":true,"room":2481,"max_output":null,"drops_thinking":false}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'conversation:4874bd14f4576bdf469a555e0c8073fe29d2466cbedb0b67544bf6401b314338',
  CAST('{"calibration":1.215,"learned":null,"folded":false,"room":2039,"max_output":null,"drops_thinking":false}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'conversation:4b9e27ffa54ff5d949219cb0f852ed5cb84db60b031800110ea922b1dc35e6c7',
  CAST('{"calibration":1,"learned":null,"folded":true,"room":2481,"max_output":null,"drops_thinking":false}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'conversation:a0596dba60578eb5b9db1d8c196aaf4dfe96fc319398bddf75f594a4049ed80d',
  CAST('{"calibration":1,"learned":null,"folded":true,"room":2481,"max_output":null,"drops_thinking":false}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'conversation:c88083ca442cef9425ba35f8b5d0f14a4aa07f4a2730409662ef6d16c5b267d6',
  CAST('{"calibration":1,"learned":null,"folded":true,"room":2481,"max_output":1000,"drops_thinking":false}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'fold:133d440099fa8ab6759bf21b825c6f995ba0cd9f08e0af9f14e444f3f75fce5e',
  CAST('{"point":{"end":12,"restart":1364,"limits":{"room":2481,"pressure":2481,"target":1364,"floored":false},"pressure":"token_pressure"},"size":643,"summary":{"text":"Parts 0 to 4 are built.","watermark":10},"uses_summary":true}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'fold:454f5f3684c33881600cc554012ba4115ca53c39ee9f21329a8809c4b791ffd5',
  CAST('{"point":{"end":12,"restart":1364,"limits":{"room":2481,"pressure":2481,"target":1364,"floored":false},"pressure":"token_pressure"},"size":614,"summary":{},"failed":[{"strategy":"summarize","reason":"the summary was empty"}]}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'fold:b8f0ad0726f1f245f51fc6c3ef984ea282a15bb7ea1fda832acd56c3cac45402',
  CAST('{"point":{"end":12,"restart":1364,"limits":{"room":2481,"pressure":2481,"target":1364,"floored":false},"pressure":"token_pressure"},"size":642,"summary":{"text":"Parts 0 to 4 are built.","watermark":10},"uses_summary":true}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'fold:f88a211a48a84a16cceb14f1adeaa2f19b2d68064da91dfd4d9e4d71d59e5ab8',
  CAST('{"point":{"end":11,"restart":1364,"limits":{"room":2481,"pressure":2481,"target":1364,"floored":false},"pressure":"token_pressure"},"size":642,"summary":{"text":"Parts 0 to 4 are built.","watermark":9},"uses_summary":true}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'model:651b908b296bb34abb479054c56811b5bf0962d62173226bcae02494b5a69dba',
  CAST('{"calibration":1.215,"learned":null,"made_up_usage":null}' AS BLOB),
  1e10
);
