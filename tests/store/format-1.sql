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
  'fold:8b222e7dee95138008c470b2c9cfa0a0f04453d57fe911918a66a5fce9a7a423',
  CAST('{"point":{"end":11,"restart":1364,"limits":{"room":2481,"pressure":2481,"target":1364,"floored":false},"pressure":"token_pressure"},"size":579,"summary":{"text":"Parts 0 to 4 are built.","watermark":9},"uses_summary":true}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'fold:95c90dc7354a137e89187a7942822acc70d556473081e523d08be8f77e79263d',
  CAST('{"point":{"end":12,"restart":1364,"limits":{"room":2481,"pressure":2481,"target":1364,"floored":false},"pressure":"token_pressure"},"size":579,"summary":{"text":"Parts 0 to 4 are built.","watermark":10},"uses_summary":true}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'fold:bc5eb24b99a4960ccb2cf56e1bc3fd7f78cd1be1218075242c7f8e419429af57',
  CAST('{"point":{"end":12,"restart":1364,"limits":{"room":2481,"pressure":2481,"target":1364,"floored":false},"pressure":"token_pressure"},"size":614,"summary":{},"failed":[{"strategy":"summarize","reason":"the summary was empty"}]}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'fold:bd20f515abb5825498efe18bbb76a1387fb729dc33fcaaccf5ceda81db35f50b',
  CAST('{"point":{"end":12,"restart":1364,"limits":{"room":2481,"pressure":2481,"target":1364,"floored":false},"pressure":"token_pressure"},"size":580,"summary":{"text":"Parts 0 to 4 are built.","watermark":10},"uses_summary":true}' AS BLOB),
  1e10
);
INSERT INTO entries VALUES (
  'model:651b908b296bb34abb479054c56811b5bf0962d62173226bcae02494b5a69dba',
  CAST('{"calibration":1.215,"learned":null,"made_up_usage":null}' AS BLOB),
  1e10
);
