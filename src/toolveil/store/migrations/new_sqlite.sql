-- Written from the migrations by `python -m tests.store.test_schema`. A blank line ends a statement.
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL,
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);

CREATE TABLE api_keys (
	id TEXT NOT NULL,
	hash TEXT NOT NULL,
	account TEXT NOT NULL,
	holder TEXT NOT NULL,
	roles TEXT NOT NULL,
	created_at BIGINT NOT NULL,
	revoked_at BIGINT,
	PRIMARY KEY (id),
	UNIQUE (hash)
);

CREATE TABLE audit_originals (
	chain TEXT NOT NULL,
	seq BIGINT NOT NULL,
	position INTEGER NOT NULL,
	key_id TEXT NOT NULL,
	tag TEXT NOT NULL,
	sealed BLOB NOT NULL,
	PRIMARY KEY (chain, seq, position)
)
 WITHOUT ROWID;

CREATE TABLE audit_records (
	chain TEXT NOT NULL,
	seq BIGINT NOT NULL,
	at BIGINT NOT NULL,
	kind TEXT NOT NULL,
	account TEXT NOT NULL,
	tool TEXT NOT NULL,
	outcome TEXT NOT NULL,
	call_id TEXT NOT NULL,
	session_id TEXT NOT NULL,
	trace_id TEXT NOT NULL,
	detail TEXT NOT NULL,
	hash TEXT NOT NULL,
	PRIMARY KEY (chain, seq)
)
 WITHOUT ROWID;

CREATE TABLE audit_values (
	chain TEXT NOT NULL,
	seq BIGINT NOT NULL,
	position INTEGER NOT NULL,
	category TEXT NOT NULL,
	path TEXT NOT NULL,
	placeholder TEXT NOT NULL,
	detector TEXT NOT NULL,
	action TEXT NOT NULL,
	seal TEXT NOT NULL,
	PRIMARY KEY (chain, seq, position)
)
 WITHOUT ROWID;

CREATE TABLE grants (
	id TEXT NOT NULL,
	account TEXT NOT NULL,
	expires_at BIGINT NOT NULL,
	version INTEGER NOT NULL,
	encrypted BLOB NOT NULL,
	PRIMARY KEY (id)
);

CREATE TABLE history (
	scope TEXT NOT NULL,
	"key" TEXT NOT NULL,
	encrypted BLOB NOT NULL,
	expires_at BIGINT NOT NULL,
	PRIMARY KEY (scope, "key")
);

CREATE TABLE notes (
	id TEXT NOT NULL,
	account TEXT NOT NULL,
	kind TEXT NOT NULL,
	at BIGINT NOT NULL,
	encrypted BLOB NOT NULL,
	PRIMARY KEY (id)
);

CREATE TABLE reviews (
	id TEXT NOT NULL,
	account TEXT NOT NULL,
	tool TEXT NOT NULL,
	state TEXT NOT NULL,
	reason TEXT NOT NULL,
	version INTEGER NOT NULL,
	created_at BIGINT NOT NULL,
	expires_at BIGINT NOT NULL,
	encrypted BLOB NOT NULL, waited_until BIGINT,
	PRIMARY KEY (id)
);

CREATE TABLE store_facts (
	name TEXT NOT NULL,
	value TEXT NOT NULL,
	PRIMARY KEY (name)
);

CREATE TABLE trail_counts (
	period BIGINT NOT NULL,
	category TEXT NOT NULL,
	start BIGINT NOT NULL,
	account TEXT NOT NULL,
	tool TEXT NOT NULL,
	kind TEXT NOT NULL,
	outcome TEXT NOT NULL,
	records BIGINT NOT NULL,
	found BIGINT NOT NULL,
	in_clear BIGINT NOT NULL,
	first_at BIGINT NOT NULL,
	last_at BIGINT NOT NULL,
	PRIMARY KEY (period, category, start, account, tool, kind, outcome)
)
 WITHOUT ROWID;

CREATE TABLE trail_lookup (
	term TEXT NOT NULL,
	at BIGINT NOT NULL,
	chain TEXT NOT NULL,
	seq BIGINT NOT NULL,
	PRIMARY KEY (term, at, chain, seq)
)
 WITHOUT ROWID;

CREATE TABLE trail_progress (
	chain TEXT NOT NULL,
	seq BIGINT NOT NULL,
	records BIGINT NOT NULL,
	hash TEXT NOT NULL,
	PRIMARY KEY (chain)
)
 WITHOUT ROWID;

CREATE TABLE vault_entries (
	scope TEXT NOT NULL,
	token TEXT NOT NULL,
	tag TEXT NOT NULL,
	encrypted BLOB NOT NULL, version BIGINT DEFAULT '1' NOT NULL, is_consumed BOOLEAN DEFAULT 0 NOT NULL, issued_at BIGINT, expires_at BIGINT, sent_to TEXT,
	PRIMARY KEY (scope, token),
	UNIQUE (tag)
);

CREATE TABLE vaults (
	scope TEXT NOT NULL,
	expires_at BIGINT NOT NULL, version BIGINT DEFAULT '1' NOT NULL, epoch BIGINT DEFAULT '0' NOT NULL, consumptions BIGINT DEFAULT '0' NOT NULL,
	PRIMARY KEY (scope)
);

CREATE TRIGGER audit_originals_no_replace BEFORE INSERT ON audit_originals WHEN EXISTS (SELECT 1 FROM audit_originals WHERE chain = NEW.chain AND seq = NEW.seq AND position = NEW.position) BEGIN SELECT RAISE(IGNORE); END;

CREATE TRIGGER audit_originals_no_update BEFORE UPDATE ON audit_originals BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END;

CREATE TRIGGER audit_records_no_delete BEFORE DELETE ON audit_records BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END;

CREATE TRIGGER audit_records_no_replace BEFORE INSERT ON audit_records WHEN EXISTS (SELECT 1 FROM audit_records WHERE chain = NEW.chain AND seq = NEW.seq) BEGIN SELECT RAISE(IGNORE); END;

CREATE TRIGGER audit_records_no_update BEFORE UPDATE ON audit_records BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END;

CREATE TRIGGER audit_values_no_delete BEFORE DELETE ON audit_values BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END;

CREATE TRIGGER audit_values_no_replace BEFORE INSERT ON audit_values WHEN EXISTS (SELECT 1 FROM audit_values WHERE chain = NEW.chain AND seq = NEW.seq AND position = NEW.position) BEGIN SELECT RAISE(IGNORE); END;

CREATE TRIGGER audit_values_no_update BEFORE UPDATE ON audit_values BEGIN SELECT RAISE(ABORT, 'the audit trail is append-only'); END;

CREATE INDEX ix_audit_originals_tag ON audit_originals (tag);

CREATE INDEX ix_audit_records_at ON audit_records (at);

CREATE INDEX ix_audit_records_call_id ON audit_records (call_id);

CREATE INDEX ix_history_expires_at ON history (expires_at);

CREATE INDEX ix_reviews_expires_at ON reviews (expires_at);

CREATE INDEX ix_vault_entries_expires_at ON vault_entries (expires_at);

CREATE INDEX ix_vault_entries_version ON vault_entries (scope, version);

CREATE INDEX ix_vaults_expires_at ON vaults (expires_at);

INSERT INTO alembic_version VALUES ('0008');
