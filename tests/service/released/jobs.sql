BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('4944c192-4a4c-499e-8704-d33206fbfd82','1',1798372905000,1798372905000,'inplace-doctor');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE doctor_missed_deliveries (
	guid TEXT NOT NULL, 
	attempt_id BIGINT NOT NULL, 
	failed_at DOUBLE NOT NULL, 
	times_asked INTEGER NOT NULL, 
	ask_at DOUBLE NOT NULL, 
	PRIMARY KEY (guid)
);
CREATE TABLE doctor_times (
	name TEXT NOT NULL, 
	at DOUBLE NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "doctor_times" VALUES('worker:released-374bda395a6b',1.79837294028006052966e+09);
INSERT INTO "doctor_times" VALUES('turn:prune',1.79837650566302180293e+09);
INSERT INTO "doctor_times" VALUES('rate-limit:4',1.79837351250398159033e+09);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
INSERT INTO "operation_outputs" VALUES('21f4d419-8b4d-4582-8b99-e482ce2e25f5',1,'attempt','{"then":"done","detail":"posted: located","delay_seconds":0.0}',NULL,NULL,1798372906060,1798372908902,'portable_json','inplace-doctor',1798372908000);
INSERT INTO "operation_outputs" VALUES('93b83630-a136-4053-9fe5-38e26f8f9cc3',1,'attempt','{"then":"done","detail":"posted: located","delay_seconds":0.0}',NULL,NULL,1798372909351,1798372909857,'portable_json','inplace-doctor',1798372909000);
INSERT INTO "operation_outputs" VALUES('c88fd84d-8d69-47c0-bd3a-c8791575572d',1,'attempt','{"then":"done","detail":"updated: turned off","delay_seconds":0.0}',NULL,NULL,1798372910216,1798372911346,'portable_json','inplace-doctor',1798372911000);
INSERT INTO "operation_outputs" VALUES('5f5226b4-555d-44d8-b81b-445d95c99cd7',1,'attempt','{"then":"done","detail":"posted: located","delay_seconds":0.0}',NULL,NULL,1798372911547,1798372912032,'portable_json','inplace-doctor',1798372912000);
INSERT INTO "operation_outputs" VALUES('095710f0-ff95-4e65-8aa7-cc2664790848',1,'attempt','{"then":"park","detail":"GitHub answered 502","delay_seconds":0.0}',NULL,NULL,1798372912291,1798372912324,'portable_json','inplace-doctor',1798372912000);
INSERT INTO "operation_outputs" VALUES('c9436c35-62c3-44e1-a70f-8b9c644fca28',1,'attempt','{"then":"wait","detail":"rate-limited","delay_seconds":635.16935442218}',NULL,NULL,1798372912475,1798372912505,'portable_json','inplace-doctor',1798372912000);
INSERT INTO "operation_outputs" VALUES('c9436c35-62c3-44e1-a70f-8b9c644fca28',2,'handle_delivery_v1',NULL,NULL,'c9436c35-62c3-44e1-a70f-8b9c644fca28.2',1798372912520,1798372912545,NULL,'inplace-doctor',1798372912000);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
INSERT INTO "queues" VALUES('D96EA7D2A79286B7E4C5DDAD409CC21C','deliveries',NULL,1,NULL,NULL,1,1,0.1,1798372905000,1798372905267,'inplace-doctor',1,NULL,NULL,NULL);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('21f4d419-8b4d-4582-8b99-e482ce2e25f5','{"namedArgs":{},"positionalArgs":[{"delivery":"21f4d419-8b4d-4582-8b99-e482ce2e25f5","partition":"1:1","job":{"repository_id":1,"repository":"proposed/net","issue":1,"installation_id":1,"comment_id":100},"received_at":1798372902.46417,"run":1,"failures":0,"waits":0}]}',1798372902000);
INSERT INTO "workflow_input" VALUES('93b83630-a136-4053-9fe5-38e26f8f9cc3','{"namedArgs":{},"positionalArgs":[{"delivery":"93b83630-a136-4053-9fe5-38e26f8f9cc3","partition":"2:1","job":{"repository_id":2,"repository":"off/net","issue":1,"installation_id":2,"comment_id":null},"received_at":1798372909.0848117,"run":1,"failures":0,"waits":0}]}',1798372909000);
INSERT INTO "workflow_input" VALUES('c88fd84d-8d69-47c0-bd3a-c8791575572d','{"namedArgs":{},"positionalArgs":[{"delivery":"c88fd84d-8d69-47c0-bd3a-c8791575572d","partition":"2:1","job":{"repository_id":2,"repository":"off/net","issue":1,"installation_id":2,"comment_id":103},"received_at":1798372910.0273483,"run":1,"failures":0,"waits":0}]}',1798372910000);
INSERT INTO "workflow_input" VALUES('5f5226b4-555d-44d8-b81b-445d95c99cd7','{"namedArgs":{},"positionalArgs":[{"delivery":"5f5226b4-555d-44d8-b81b-445d95c99cd7","partition":"5:1","job":{"repository_id":5,"repository":"halfway/net","issue":1,"installation_id":5,"comment_id":null},"received_at":1798372911.3796709,"run":1,"failures":0,"waits":0}]}',1798372911000);
INSERT INTO "workflow_input" VALUES('095710f0-ff95-4e65-8aa7-cc2664790848','{"namedArgs":{},"positionalArgs":[{"delivery":"095710f0-ff95-4e65-8aa7-cc2664790848","partition":"3:1","job":{"repository_id":3,"repository":"parked/net","issue":1,"installation_id":3,"comment_id":null},"received_at":1798372912.115152,"run":1,"failures":0,"waits":0}]}',1798372912000);
INSERT INTO "workflow_input" VALUES('c9436c35-62c3-44e1-a70f-8b9c644fca28','{"namedArgs":{},"positionalArgs":[{"delivery":"c9436c35-62c3-44e1-a70f-8b9c644fca28","partition":"4:1","job":{"repository_id":4,"repository":"delayed/net","issue":1,"installation_id":4,"comment_id":null},"received_at":1798372912.3579576,"run":1,"failures":0,"waits":0}]}',1798372912000);
INSERT INTO "workflow_input" VALUES('c9436c35-62c3-44e1-a70f-8b9c644fca28.2','{"namedArgs":{},"positionalArgs":[{"delivery":"c9436c35-62c3-44e1-a70f-8b9c644fca28","partition":"4:1","job":{"repository_id":4,"repository":"delayed/net","issue":1,"installation_id":4,"comment_id":null},"received_at":1798372912.3579576,"run":2,"failures":0,"waits":1}]}',1798372912000);
INSERT INTO "workflow_input" VALUES('74433a90-01ba-43c3-9aa2-fb78d7e43aab','{"namedArgs":{},"positionalArgs":[{"delivery":"74433a90-01ba-43c3-9aa2-fb78d7e43aab","partition":"5:1","job":{"repository_id":5,"repository":"halfway/net","issue":1,"installation_id":5,"comment_id":106},"received_at":1798372912.5561981,"run":1,"failures":0,"waits":0}]}',1798372912000);
INSERT INTO "workflow_input" VALUES('09c23d71-3966-40dd-95bf-55c638b388fd','{"namedArgs":{},"positionalArgs":[{"delivery":"09c23d71-3966-40dd-95bf-55c638b388fd","partition":"6:1","job":{"repository_id":6,"repository":"queued/net","issue":1,"installation_id":6,"comment_id":null},"received_at":1798372913.8793635,"run":1,"failures":0,"waits":0}]}',1798372913000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('21f4d419-8b4d-4582-8b99-e482ce2e25f5','"posted: located"',NULL,1798372908000);
INSERT INTO "workflow_output" VALUES('93b83630-a136-4053-9fe5-38e26f8f9cc3','"posted: located"',NULL,1798372909000);
INSERT INTO "workflow_output" VALUES('c88fd84d-8d69-47c0-bd3a-c8791575572d','"updated: turned off"',NULL,1798372911000);
INSERT INTO "workflow_output" VALUES('5f5226b4-555d-44d8-b81b-445d95c99cd7','"posted: located"',NULL,1798372912000);
INSERT INTO "workflow_output" VALUES('095710f0-ff95-4e65-8aa7-cc2664790848',NULL,'{"name":"JobParked","message":"GitHub answered 502","code":null}',1798372912000);
INSERT INTO "workflow_output" VALUES('c9436c35-62c3-44e1-a70f-8b9c644fca28','"rate-limited"',NULL,1798372912000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('21f4d419-8b4d-4582-8b99-e482ce2e25f5','SUCCESS','handle_delivery_v1',NULL,NULL,NULL,NULL,NULL,NULL,'released-374bda395a6b',1798372902000,1798372908000,'1',NULL,NULL,NULL,1,'deliveries',NULL,NULL,NULL,1798372906000,NULL,0,'1:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798372908000,'null',NULL,NULL,0,'inplace-doctor','f0a2be33-c9cc-4999-9909-40ea84f1c51e',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('93b83630-a136-4053-9fe5-38e26f8f9cc3','SUCCESS','handle_delivery_v1',NULL,NULL,NULL,NULL,NULL,NULL,'released-374bda395a6b',1798372909000,1798372909000,'1',NULL,NULL,NULL,1,'deliveries',NULL,NULL,NULL,1798372909000,NULL,0,'2:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798372909000,'null',NULL,NULL,0,'inplace-doctor','93df3f1d-29ac-40cd-9aa9-345f087d20f6',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('c88fd84d-8d69-47c0-bd3a-c8791575572d','SUCCESS','handle_delivery_v1',NULL,NULL,NULL,NULL,NULL,NULL,'released-374bda395a6b',1798372910000,1798372911000,'1',NULL,NULL,NULL,1,'deliveries',NULL,NULL,NULL,1798372910000,NULL,0,'2:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798372911000,'null',NULL,NULL,0,'inplace-doctor','fb2984d6-fd48-45fb-9444-cb04b821f324',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('5f5226b4-555d-44d8-b81b-445d95c99cd7','SUCCESS','handle_delivery_v1',NULL,NULL,NULL,NULL,NULL,NULL,'released-374bda395a6b',1798372911000,1798372912000,'1',NULL,NULL,NULL,1,'deliveries',NULL,NULL,NULL,1798372911000,NULL,0,'5:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798372912000,'null',NULL,NULL,0,'inplace-doctor','d4b7c7c9-95ce-4bc3-a2bd-2533a16bbed4',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('095710f0-ff95-4e65-8aa7-cc2664790848','ERROR','handle_delivery_v1',NULL,NULL,NULL,NULL,NULL,NULL,'released-374bda395a6b',1798372912000,1798372912000,'1',NULL,NULL,NULL,1,'deliveries',NULL,NULL,NULL,1798372912000,NULL,0,'3:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798372912000,'null',NULL,NULL,0,'inplace-doctor','4041ce9a-231c-4972-ae2d-16b7dd484f56',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('c9436c35-62c3-44e1-a70f-8b9c644fca28','SUCCESS','handle_delivery_v1',NULL,NULL,NULL,NULL,NULL,NULL,'released-374bda395a6b',1798372912000,1798372912000,'1',NULL,NULL,NULL,1,'deliveries',NULL,NULL,NULL,1798372912000,NULL,0,'4:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798372912000,'null',NULL,NULL,0,'inplace-doctor','4c1a2004-dda4-43c1-8967-14138ff3686c',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('c9436c35-62c3-44e1-a70f-8b9c644fca28.2','DELAYED','handle_delivery_v1',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798372912000,1798372912000,'1','',NULL,NULL,0,'deliveries',NULL,NULL,NULL,NULL,NULL,0,'4:1',NULL,NULL,'c9436c35-62c3-44e1-a70f-8b9c644fca28','portable_json',1798373547690,0,0,NULL,'null',NULL,NULL,0,'inplace-doctor','5b642f49-a0ef-4b29-9e65-924c60c64677',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('74433a90-01ba-43c3-9aa2-fb78d7e43aab','PENDING','handle_delivery_v1',NULL,NULL,NULL,NULL,NULL,NULL,'released-374bda395a6b',1798372912000,1798372912000,'1',NULL,NULL,NULL,1,'deliveries',NULL,NULL,NULL,1798372912000,NULL,0,'5:1',NULL,'54af918b-1d0b-4c1d-b418-a5c08781a04f',NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'inplace-doctor','cb779983-5601-4c34-93a4-5fb773758b2a',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('09c23d71-3966-40dd-95bf-55c638b388fd','ENQUEUED','handle_delivery_v1',NULL,NULL,NULL,NULL,NULL,NULL,NULL,1798372913000,1798372913000,'1',NULL,NULL,NULL,0,'deliveries',NULL,NULL,NULL,NULL,NULL,0,'6:1',NULL,NULL,NULL,'portable_json',NULL,0,0,NULL,'null',NULL,NULL,0,'inplace-doctor','944e82ae-1ed2-40bf-9f80-9495a3d2d9e5',NULL,NULL,NULL,NULL,NULL);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;
