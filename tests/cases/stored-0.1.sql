BEGIN TRANSACTION;
CREATE TABLE "auth_group" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(150) NOT NULL UNIQUE);
CREATE TABLE "auth_group_permissions" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "group_id" integer NOT NULL REFERENCES "auth_group" ("id") DEFERRABLE INITIALLY DEFERRED, "permission_id" integer NOT NULL REFERENCES "auth_permission" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "auth_permission" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "content_type_id" integer NOT NULL REFERENCES "django_content_type" ("id") DEFERRABLE INITIALLY DEFERRED, "codename" varchar(100) NOT NULL, "name" varchar(255) NOT NULL);
CREATE TABLE "axes_accessattempt" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_agent" varchar(255) NOT NULL, "ip_address" char(39) NULL, "username" varchar(255) NULL, "http_accept" varchar(1025) NOT NULL, "path_info" varchar(255) NOT NULL, "attempt_time" datetime NOT NULL, "get_data" text NOT NULL, "post_data" text NOT NULL, "failures_since_start" integer unsigned NOT NULL CHECK ("failures_since_start" >= 0));
CREATE TABLE "axes_accessattemptexpiration" ("access_attempt_id" integer NOT NULL PRIMARY KEY REFERENCES "axes_accessattempt" ("id") DEFERRABLE INITIALLY DEFERRED, "expires_at" datetime NOT NULL);
CREATE TABLE "axes_accessfailurelog" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_agent" varchar(255) NOT NULL, "ip_address" char(39) NULL, "username" varchar(255) NULL, "http_accept" varchar(1025) NOT NULL, "path_info" varchar(255) NOT NULL, "attempt_time" datetime NOT NULL, "locked_out" bool NOT NULL);
CREATE TABLE "axes_accesslog" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_agent" varchar(255) NOT NULL, "ip_address" char(39) NULL, "username" varchar(255) NULL, "http_accept" varchar(1025) NOT NULL, "path_info" varchar(255) NOT NULL, "attempt_time" datetime NOT NULL, "logout_time" datetime NULL, "session_hash" varchar(64) NOT NULL);
CREATE TABLE "django_content_type" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app_label" varchar(100) NOT NULL, "model" varchar(100) NOT NULL);
INSERT INTO "django_content_type" VALUES(1,'auth','permission');
INSERT INTO "django_content_type" VALUES(2,'auth','group');
INSERT INTO "django_content_type" VALUES(3,'contenttypes','contenttype');
INSERT INTO "django_content_type" VALUES(4,'sessions','session');
INSERT INTO "django_content_type" VALUES(5,'axes','accessattempt');
INSERT INTO "django_content_type" VALUES(6,'axes','accesslog');
INSERT INTO "django_content_type" VALUES(7,'axes','accessfailurelog');
INSERT INTO "django_content_type" VALUES(8,'axes','accessattemptexpiration');
INSERT INTO "django_content_type" VALUES(9,'web','secretkey');
INSERT INTO "django_content_type" VALUES(10,'web','user');
INSERT INTO "django_content_type" VALUES(11,'web','token');
INSERT INTO "django_content_type" VALUES(12,'preview','savedpreview');
CREATE TABLE "django_migrations" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "app" varchar(255) NOT NULL, "name" varchar(255) NOT NULL, "applied" datetime NOT NULL);
INSERT INTO "django_migrations" VALUES(1,'contenttypes','0001_initial','2027-01-02 18:36:50.887871');
INSERT INTO "django_migrations" VALUES(2,'contenttypes','0002_remove_content_type_name','2027-01-02 18:36:50.892353');
INSERT INTO "django_migrations" VALUES(3,'auth','0001_initial','2027-01-02 18:36:50.899842');
INSERT INTO "django_migrations" VALUES(4,'auth','0002_alter_permission_name_max_length','2027-01-02 18:36:50.903626');
INSERT INTO "django_migrations" VALUES(5,'auth','0003_alter_user_email_max_length','2027-01-02 18:36:50.906899');
INSERT INTO "django_migrations" VALUES(6,'auth','0004_alter_user_username_opts','2027-01-02 18:36:50.909657');
INSERT INTO "django_migrations" VALUES(7,'auth','0005_alter_user_last_login_null','2027-01-02 18:36:50.912459');
INSERT INTO "django_migrations" VALUES(8,'auth','0006_require_contenttypes_0002','2027-01-02 18:36:50.913371');
INSERT INTO "django_migrations" VALUES(9,'auth','0007_alter_validators_add_error_messages','2027-01-02 18:36:50.915789');
INSERT INTO "django_migrations" VALUES(10,'auth','0008_alter_user_username_max_length','2027-01-02 18:36:50.918193');
INSERT INTO "django_migrations" VALUES(11,'auth','0009_alter_user_last_name_max_length','2027-01-02 18:36:50.920481');
INSERT INTO "django_migrations" VALUES(12,'auth','0010_alter_group_name_max_length','2027-01-02 18:36:50.923738');
INSERT INTO "django_migrations" VALUES(13,'auth','0011_update_proxy_permissions','2027-01-02 18:36:50.926325');
INSERT INTO "django_migrations" VALUES(14,'auth','0012_alter_user_first_name_max_length','2027-01-02 18:36:50.928802');
INSERT INTO "django_migrations" VALUES(15,'axes','0001_initial','2027-01-02 18:36:50.931789');
INSERT INTO "django_migrations" VALUES(16,'axes','0002_auto_20151217_2044','2027-01-02 18:36:50.947638');
INSERT INTO "django_migrations" VALUES(17,'axes','0003_auto_20160322_0929','2027-01-02 18:36:50.953072');
INSERT INTO "django_migrations" VALUES(18,'axes','0004_auto_20181024_1538','2027-01-02 18:36:50.957772');
INSERT INTO "django_migrations" VALUES(19,'axes','0005_remove_accessattempt_trusted','2027-01-02 18:36:50.961244');
INSERT INTO "django_migrations" VALUES(20,'axes','0006_remove_accesslog_trusted','2027-01-02 18:36:50.964104');
INSERT INTO "django_migrations" VALUES(21,'axes','0007_alter_accessattempt_unique_together','2027-01-02 18:36:50.969437');
INSERT INTO "django_migrations" VALUES(22,'axes','0008_accessfailurelog','2027-01-02 18:36:50.971933');
INSERT INTO "django_migrations" VALUES(23,'axes','0009_add_session_hash','2027-01-02 18:36:50.974996');
INSERT INTO "django_migrations" VALUES(24,'axes','0010_accessattemptexpiration','2027-01-02 18:36:50.977539');
INSERT INTO "django_migrations" VALUES(25,'preview','0001_initial','2027-01-02 18:36:50.980160');
INSERT INTO "django_migrations" VALUES(26,'sessions','0001_initial','2027-01-02 18:36:50.982344');
INSERT INTO "django_migrations" VALUES(27,'web','0001_initial','2027-01-02 18:36:50.991775');
CREATE TABLE "django_session" ("session_key" varchar(40) NOT NULL PRIMARY KEY, "session_data" text NOT NULL, "expire_date" datetime NOT NULL);
CREATE TABLE "preview_savedpreview" ("id" varchar(12) NOT NULL PRIMARY KEY, "title" varchar(120) NOT NULL, "author" varchar(200) NOT NULL, "owner" varchar(40) NOT NULL, "created" datetime NOT NULL, "draft" text NOT NULL, "rev" varchar(7) NOT NULL, "result_json" text NOT NULL, "breakdowns_json" text NOT NULL);
INSERT INTO "preview_savedpreview" VALUES('fed235927ccf','Draft e621b94','ops','user:1','2027-01-02 18:36:51.499795','mode: route
upstreams:
- name: openai
  provider: openai
tiers:
- name: cheap
  upstream: openai
  model: gpt-4o-mini
- name: mid
  upstream: openai
  model: gpt-4.1-mini
- name: frontier
  upstream: openai
  model: gpt-4o
pools: {}
policy:
  default_tier: frontier
  seed: 0
  params: {}
  on_no_candidate: default_tier
  on_internal_error: default_tier
  rules:
  - id: pin-tool-loops
    when: request.has_tools
    mode: route
    to: frontier
','e621b94','{"stamp":"prices#f351667","mode":"route","rows":{"since":null,"until":null,"first":1784019600000000000,"last":1784031420000000000,"arrived":1798915011094121579,"checksum":440140376357},"origin":{"files":["ledger.jsonl"],"skipped":0,"first_skip":"","dropped":0,"through":["ledger.jsonl",218808,1784031420000000000],"gaps":[]},"total":{"rows":198,"changed":157,"priced":194,"unpriced":4,"priced_changed":155,"unpriced_changed":2,"estimated":131,"logged_pico":1621928000000,"delta_pico":6361757000000},"by_rule":{"default":{"rows":132,"changed":107,"priced":130,"unpriced":2,"priced_changed":106,"unpriced_changed":1,"estimated":89,"logged_pico":997521000000,"delta_pico":4231154000000},"pin-tool-loops":{"rows":66,"changed":50,"priced":64,"unpriced":2,"priced_changed":49,"unpriced_changed":1,"estimated":42,"logged_pico":624407000000,"delta_pico":2130603000000}},"flagged":{"estimated":131},"drift_pico":0,"refused_pico":0,"refused_unpriced":0,"examples":["tt_00000001","tt_00000002","tt_00000003"],"lacks":[],"assumed":[],"warnings":[],"breakdowns":{},"unmatched":[]}','{"tier":[{"key":["cheap","frontier"],"tally":{"rows":155,"changed":155,"priced":153,"unpriced":2,"priced_changed":153,"unpriced_changed":2,"logged_pico":403651200000,"delta_pico":6323868800000}},{"key":["mid","frontier"],"tally":{"rows":2,"changed":2,"priced":2,"priced_changed":2,"logged_pico":7216800000,"delta_pico":37888200000}}],"rules":[{"key":["default","default"],"tally":{"rows":107,"changed":107,"priced":106,"unpriced":1,"priced_changed":106,"unpriced_changed":1,"logged_pico":272471000000,"delta_pico":4231154000000}},{"key":["default","pin-tool-loops"],"tally":{"rows":50,"changed":50,"priced":49,"unpriced":1,"priced_changed":49,"unpriced_changed":1,"logged_pico":138397000000,"delta_pico":2130603000000}}],"model":[{"key":["gpt-4o-mini","gpt-4o"],"tally":{"rows":155,"changed":155,"priced":153,"unpriced":2,"priced_changed":153,"unpriced_changed":2,"logged_pico":403651200000,"delta_pico":6323868800000}},{"key":["gpt-4.1-mini","gpt-4o"],"tally":{"rows":2,"changed":2,"priced":2,"priced_changed":2,"logged_pico":7216800000,"delta_pico":37888200000}}],"team":[{"key":[""],"tally":{"rows":157,"changed":157,"priced":155,"unpriced":2,"priced_changed":155,"unpriced_changed":2,"logged_pico":410868000000,"delta_pico":6361757000000}}],"tenant":[{"key":[""],"tally":{"rows":157,"changed":157,"priced":155,"unpriced":2,"priced_changed":155,"unpriced_changed":2,"logged_pico":410868000000,"delta_pico":6361757000000}}],"feature":[{"key":[""],"tally":{"rows":157,"changed":157,"priced":155,"unpriced":2,"priced_changed":155,"unpriced_changed":2,"logged_pico":410868000000,"delta_pico":6361757000000}}],"quarter":[{"key":["1982250"],"tally":{"rows":14,"changed":14,"priced":14,"priced_changed":14,"logged_pico":40897950000,"delta_pico":640734550000}},{"key":["1982244"],"tally":{"rows":13,"changed":13,"priced":13,"priced_changed":13,"logged_pico":37070100000,"delta_pico":580764900000}},{"key":["1982253"],"tally":{"rows":12,"changed":12,"priced":12,"priced_changed":12,"logged_pico":36716550000,"delta_pico":575225950000}},{"key":["1982254"],"tally":{"rows":13,"changed":13,"priced":13,"priced_changed":13,"logged_pico":35092350000,"delta_pico":549780150000}},{"key":["1982252"],"tally":{"rows":12,"changed":12,"priced":12,"priced_changed":12,"logged_pico":33704250000,"delta_pico":528033250000}},{"key":["1982247"],"tally":{"rows":11,"changed":11,"priced":11,"priced_changed":11,"logged_pico":32664300000,"delta_pico":511740700000}},{"key":["1982256"],"tally":{"rows":12,"changed":12,"priced":12,"priced_changed":12,"logged_pico":30539250000,"delta_pico":478448250000}},{"key":["1982246"],"tally":{"rows":11,"changed":11,"priced":11,"priced_changed":11,"logged_pico":30486600000,"delta_pico":477623400000}},{"key":["1982248"],"tally":{"rows":13,"changed":13,"priced":13,"priced_changed":13,"logged_pico":28665750000,"delta_pico":449096750000}},{"key":["1982245"],"tally":{"rows":9,"changed":9,"priced":9,"priced_changed":9,"logged_pico":24786600000,"delta_pico":388323400000}},{"key":["1982251"],"tally":{"rows":11,"changed":11,"priced":11,"priced_changed":11,"logged_pico":24163650000,"delta_pico":378563850000}},{"key":["1982249"],"tally":{"rows":11,"changed":11,"priced":10,"unpriced":1,"priced_changed":10,"unpriced_changed":1,"logged_pico":24109750000,"delta_pico":340102750000}},{"key":["1982255"],"tally":{"rows":12,"changed":12,"priced":11,"unpriced":1,"priced_changed":11,"unpriced_changed":1,"logged_pico":24094850000,"delta_pico":339927650000}},{"key":["1982257"],"tally":{"rows":3,"changed":3,"priced":3,"priced_changed":3,"logged_pico":7876050000,"delta_pico":123391450000}}]}');
CREATE TABLE "web_secretkey" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "value" varchar(100) NOT NULL);
INSERT INTO "web_secretkey" VALUES(1,'a key for the tests only');
CREATE TABLE "web_token" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "name" varchar(80) NOT NULL, "role" smallint unsigned NOT NULL CHECK ("role" >= 0), "digest" varchar(64) NOT NULL UNIQUE, "created" datetime NOT NULL, "revoked" datetime NULL, "maker_id" bigint NOT NULL REFERENCES "web_user" ("id") DEFERRABLE INITIALLY DEFERRED);
INSERT INTO "web_token" VALUES(1,'ci',1,'c09229aa84522af491cd508d75e8bedd52c686cd1ae1fd1db76540d4baf6bb6a','2027-01-02 18:36:51.412189',NULL,1);
CREATE TABLE "web_user" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "password" varchar(128) NOT NULL, "last_login" datetime NULL, "is_superuser" bool NOT NULL, "username" varchar(150) NOT NULL UNIQUE, "first_name" varchar(150) NOT NULL, "last_name" varchar(150) NOT NULL, "email" varchar(254) NOT NULL, "is_staff" bool NOT NULL, "is_active" bool NOT NULL, "date_joined" datetime NOT NULL, "role" smallint unsigned NOT NULL CHECK ("role" >= 0));
INSERT INTO "web_user" VALUES(1,'pbkdf2_sha256$1000000$dDR1ByTBelXHYtI9nBKvA0$iJvedsQKawd4Wa9P8u2Bz1kcq/ORKtVLYX7LxySZmWY=','2027-01-02 18:36:51.394939',0,'ops','','','',0,1,'2027-01-02 18:36:51.199286',3);
CREATE TABLE "web_user_groups" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_id" bigint NOT NULL REFERENCES "web_user" ("id") DEFERRABLE INITIALLY DEFERRED, "group_id" integer NOT NULL REFERENCES "auth_group" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE "web_user_user_permissions" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "user_id" bigint NOT NULL REFERENCES "web_user" ("id") DEFERRABLE INITIALLY DEFERRED, "permission_id" integer NOT NULL REFERENCES "auth_permission" ("id") DEFERRABLE INITIALLY DEFERRED);
CREATE UNIQUE INDEX "django_content_type_app_label_model_76bd3d3b_uniq" ON "django_content_type" ("app_label", "model");
CREATE UNIQUE INDEX "auth_group_permissions_group_id_permission_id_0cd325b0_uniq" ON "auth_group_permissions" ("group_id", "permission_id");
CREATE INDEX "auth_group_permissions_group_id_b120cbf9" ON "auth_group_permissions" ("group_id");
CREATE INDEX "auth_group_permissions_permission_id_84c5c92e" ON "auth_group_permissions" ("permission_id");
CREATE UNIQUE INDEX "auth_permission_content_type_id_codename_01ab375a_uniq" ON "auth_permission" ("content_type_id", "codename");
CREATE INDEX "auth_permission_content_type_id_2f476e4b" ON "auth_permission" ("content_type_id");
CREATE INDEX "axes_accessattempt_user_agent_ad89678b" ON "axes_accessattempt" ("user_agent");
CREATE INDEX "axes_accessattempt_ip_address_10922d9c" ON "axes_accessattempt" ("ip_address");
CREATE INDEX "axes_accessattempt_username_3f2d4ca0" ON "axes_accessattempt" ("username");
CREATE UNIQUE INDEX "axes_accessattempt_username_ip_address_user_agent_8ea22282_uniq" ON "axes_accessattempt" ("username", "ip_address", "user_agent");
CREATE INDEX "axes_accessfailurelog_user_agent_ea145dda" ON "axes_accessfailurelog" ("user_agent");
CREATE INDEX "axes_accessfailurelog_ip_address_2e9f5a7f" ON "axes_accessfailurelog" ("ip_address");
CREATE INDEX "axes_accessfailurelog_username_a8b7e8a4" ON "axes_accessfailurelog" ("username");
CREATE INDEX "axes_accesslog_user_agent_0e659004" ON "axes_accesslog" ("user_agent");
CREATE INDEX "axes_accesslog_ip_address_86b417e5" ON "axes_accesslog" ("ip_address");
CREATE INDEX "axes_accesslog_username_df93064b" ON "axes_accesslog" ("username");
CREATE INDEX "preview_savedpreview_created_7d9440f6" ON "preview_savedpreview" ("created");
CREATE INDEX "django_session_expire_date_a5c62663" ON "django_session" ("expire_date");
CREATE UNIQUE INDEX "web_user_groups_user_id_group_id_ad6e87b6_uniq" ON "web_user_groups" ("user_id", "group_id");
CREATE INDEX "web_user_groups_user_id_ddeacfa4" ON "web_user_groups" ("user_id");
CREATE INDEX "web_user_groups_group_id_b03a95c5" ON "web_user_groups" ("group_id");
CREATE UNIQUE INDEX "web_user_user_permissions_user_id_permission_id_b62696d3_uniq" ON "web_user_user_permissions" ("user_id", "permission_id");
CREATE INDEX "web_user_user_permissions_user_id_19dddb18" ON "web_user_user_permissions" ("user_id");
CREATE INDEX "web_user_user_permissions_permission_id_360139a1" ON "web_user_user_permissions" ("permission_id");
CREATE INDEX "web_token_maker_id_72fb7ffe" ON "web_token" ("maker_id");
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('django_migrations',27);
INSERT INTO "sqlite_sequence" VALUES('django_content_type',12);
INSERT INTO "sqlite_sequence" VALUES('auth_permission',48);
INSERT INTO "sqlite_sequence" VALUES('auth_group',0);
INSERT INTO "sqlite_sequence" VALUES('axes_accessattempt',0);
INSERT INTO "sqlite_sequence" VALUES('axes_accesslog',0);
INSERT INTO "sqlite_sequence" VALUES('web_secretkey',1);
INSERT INTO "sqlite_sequence" VALUES('web_user',1);
INSERT INTO "sqlite_sequence" VALUES('web_token',1);
COMMIT;
