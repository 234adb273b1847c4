-- An activity.db as commit 8581dac wrote it.
BEGIN TRANSACTION;
CREATE TABLE events (
            id integer primary key, time real, run integer, kind text, tool text, decision text, outcome text,
            mode text, seconds real, bytes_in integer, bytes_out integer, tokens_in integer, tokens_out integer,
            tokens_projected integer, cut integer, follows integer, secrets text, findings text);
INSERT INTO "events" VALUES(1,1750000000.5,1749999999000000,'list','','allow','ok','',0.0,0,0,9000,400,0,0,0,NULL,NULL);
INSERT INTO "events" VALUES(2,1750000001.25,1749999999000000,'find','','allow','ok','',0.01,0,900,0,200,0,0,0,NULL,NULL);
INSERT INTO "events" VALUES(3,1750000002.0,1749999999000000,'call','ci.log','allow','ok','active',0.25,200000,6000,50000,1500,1500,1,1,'{"aws":2}','["injection"]');
INSERT INTO "events" VALUES(4,1750000003.0,1749999999000000,'read','ci.log','allow','ok','',0.02,0,2000,0,500,0,0,1,NULL,NULL);
INSERT INTO "events" VALUES(5,1750007200.0,1750007000000000,'call','db.drop','policy.deny','refused','active',0.0,0,0,0,0,0,0,0,NULL,NULL);
INSERT INTO "events" VALUES(6,1750007201.0,1750007000000000,'call','wiki.päge','allow','error','shadow',1.5,40000,40000,9000,9000,2000,0,0,NULL,NULL);
CREATE TABLE hours (
            hour integer, kind text, tool text, mode text, count integer, failed integer, refused integer,
            seconds real, slowest real, tokens_in integer, tokens_out integer, tokens_projected integer,
            cut integer, follows integer, primary key (hour, kind, tool, mode)) without rowid;
INSERT INTO "hours" VALUES(1749999600,'call','ci.log','active',1,0,0,0.25,0.25,50000,1500,1500,1,1);
INSERT INTO "hours" VALUES(1749999600,'find','','',1,0,0,0.01,0.01,0,200,0,0,0);
INSERT INTO "hours" VALUES(1749999600,'list','','',1,0,0,0.0,0.0,9000,400,0,0,0);
INSERT INTO "hours" VALUES(1749999600,'read','ci.log','',1,0,0,0.02,0.02,0,500,0,0,1);
INSERT INTO "hours" VALUES(1750006800,'call','db.drop','active',1,0,1,0.0,0.0,0,0,0,0,0);
INSERT INTO "hours" VALUES(1750006800,'call','wiki.päge','shadow',1,1,0,1.5,1.5,9000,9000,2000,0,0);
CREATE INDEX events_by_time on events (time);
CREATE INDEX events_with_secrets on events (time, run, tool, secrets) where secrets is not null;
CREATE INDEX cuts on events (tool, time) where cut;
CREATE INDEX listings on events (time) where kind = 'list';
CREATE VIEW terms as select
            time, cast(time / 3600 as integer) * 3600 as hour, kind, tool, mode, 1 as count,
            outcome in ('error', 'unknown') as failed, outcome = 'refused' as refused, seconds, seconds as slowest,
            tokens_in, tokens_out, tokens_projected, cut, follows, id, run from events;
CREATE TRIGGER sum_up after insert on events begin
            insert into hours select
                hour, kind, tool, mode, count, failed, refused, seconds, slowest,
                tokens_in, tokens_out, tokens_projected, cut, follows from terms where id = new.id
            on conflict (hour, kind, tool, mode) do update set
                count = count + 1, failed = failed + excluded.failed, refused = refused + excluded.refused,
                seconds = seconds + excluded.seconds, slowest = max(slowest, excluded.slowest),
                tokens_in = tokens_in + excluded.tokens_in, tokens_out = tokens_out + excluded.tokens_out,
                tokens_projected = tokens_projected + excluded.tokens_projected,
                cut = cut + excluded.cut, follows = follows + excluded.follows;
        end;
COMMIT;
PRAGMA user_version = 1;
