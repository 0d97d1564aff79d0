package resttest

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/lakedredge/dredge/model/paimon"
)

var background = context.Background()

var catalogCalls = map[string]func(*Server, call) object{
	"GET config": func(s *Server, c call) object {
		if c.query.Get("warehouse") != Warehouse {
			refuse(http.StatusNotFound, "WAREHOUSE", c.query.Get("warehouse"))
		}
		return object{
			"defaults":  object{"prefix": prefix, "header." + header: "0"},
			"overrides": object{"header." + header: "1", "data-token.enabled": strconv.FormatBool(s.config.Tokens != nil)},
		}
	},
	"GET databases": func(s *Server, c call) object { return page(c, "databases", sortedKeys(s.databases)) },
	"POST databases": func(s *Server, c call) object {
		var request struct{ Name string }
		if c.decode(&request); s.databases[request.Name] != nil {
			refuse(http.StatusConflict, "DATABASE", request.Name)
		}
		s.databases[request.Name] = map[string]*Table{}
		return object{}
	},
	"GET databases/*": func(s *Server, c call) object {
		s.database(c.names[0])
		return object{"id": c.names[0], "name": c.names[0], "location": s.config.Root, "options": object{}}
	},
	"GET tables": func(s *Server, c call) object { return page(c, "tables", sortedKeys(s.database(c.names[0]))) },
	"GET table-details": func(s *Server, c call) object {
		var all []object
		for _, name := range sortedKeys(s.database(c.names[0])) {
			all = append(all, s.branch(c.names[0], name).describe())
		}
		return page(c, "tableDetails", all)
	},
	"POST tables": func(s *Server, c call) object {
		var request struct {
			Identifier struct{ Object string }
			Schema     object
		}
		c.decode(&request)
		t := s.add(c.names[0], request.Identifier.Object)
		schema := request.Schema
		schema["version"], schema["id"], schema["highestFieldId"] = paimon.SchemaVersion, 0, len(schema["fields"].([]any))-1
		write(t.files, t.files.SchemaPath(0), must(json.Marshal(schema)))
		return object{}
	},
}

var tableCalls = map[string]func(branch, call) object{
	"GET tables/*": func(b branch, _ call) object { return b.describe() },
	"GET tables/*/token": func(b branch, _ call) object {
		settings, expires := b.server.config.Tokens()
		return object{"token": settings, "expiresAtMillis": expires.UnixMilli()}
	},
	"GET tables/*/snapshot": func(b branch, _ call) object {
		b.checkManaged()
		return object{"snapshot": object{"snapshot": onWire(b.snapshot(b.newestID())), "recordCount": 0, "fileSizeInBytes": 0, "fileCount": 0, "lastFileCreationTime": 0}}
	},
	"GET tables/*/snapshots": func(b branch, c call) object {
		var all []object
		for _, id := range b.snapshotIDs() {
			all = append(all, onWire(b.snapshot(id)))
		}
		return page(c, "snapshots", all)
	},
	"GET tables/*/snapshots/*": func(b branch, c call) object {
		id, _ := strconv.ParseInt(c.names[2], 10, 64)
		return object{"snapshot": onWire(b.snapshot(id))}
	},
	"POST tables/*/commit": func(b branch, c call) object {
		var request struct {
			TableID, BaseSnapshotUUID string
			Snapshot                  json.RawMessage
			Statistics                []Partition
		}
		if c.decode(&request); request.Statistics == nil {
			refuse(http.StatusBadRequest, "", "statistics are missing")
		} else if request.TableID != b.id {
			refuse(http.StatusNotFound, "TABLE", c.Table)
		}
		b.checkManaged()
		if id := b.newestID(); id > 0 && b.snapshot(id).UUID != request.BaseSnapshotUUID || !b.commit(request.Snapshot) {
			return object{"success": false}
		}
		b.statistics = append(b.statistics, request.Statistics)
		return object{"success": true}
	},
	"POST tables/*/rollback": func(b branch, c call) object {
		var request struct {
			Instant      struct{ SnapshotID int64 }
			FromSnapshot int64
		}
		if c.decode(&request); request.FromSnapshot != 0 && request.FromSnapshot != b.newestID() {
			refuse(http.StatusInternalServerError, "", "that is not the newest snapshot")
		}
		b.rollBack(request.Instant.SnapshotID)
		return object{}
	},
	"GET tables/*/branches": func(b branch, _ call) object { return object{"branches": must(b.own.Branches(background))} },
	"POST tables/*/branches": func(b branch, c call) object {
		var request struct{ Branch, FromTag string }
		c.decode(&request)
		b.createBranch(request.Branch, request.FromTag)
		return object{}
	},
	"GET tables/*/tags": func(b branch, c call) object { return page(c, "tags", must(b.own.TagNames(background))) },
	"GET tables/*/tags/*": func(b branch, c call) object {
		tag := b.tag(c.names[2])
		reply := object{"tagName": c.names[2], "snapshot": onWire(tag)}
		var (
			at      [7]int
			seconds float64
		)
		if json.Unmarshal(tag.TagCreateTime, &at) == nil && json.Unmarshal(tag.TagTimeRetained, &seconds) == nil {
			reply["tagCreateTime"] = time.Date(at[0], time.Month(at[1]), at[2], at[3], at[4], at[5], at[6], time.Local).UnixMilli()
			reply["tagTimeRetained"] = "PT" + strconv.FormatFloat(seconds, 'f', -1, 64) + "S"
		}
		return reply
	},
	"POST tables/*/tags": func(b branch, c call) object {
		var request struct {
			TagName, TimeRetained string
			SnapshotID            int64
		}
		var retained time.Duration
		if c.decode(&request); request.TimeRetained != "" {
			retained = must(paimon.ParseDuration(request.TimeRetained))
		}
		b.createTag(request.TagName, request.SnapshotID, time.Now(), retained)
		return object{}
	},
	"DELETE tables/*/tags/*": func(b branch, c call) object {
		b.tag(c.names[2])
		remove(b.own, b.own.TagPath(c.names[2]))
		return object{}
	},
	"GET tables/*/consumers": func(b branch, c call) object {
		var all []object
		for _, consumer := range must(b.own.Consumers(background)) {
			all = append(all, object{"consumerId": consumer.ID, "nextSnapshot": consumer.Next})
		}
		return page(c, "consumers", all)
	},
	"POST tables/*/consumers/reset": func(b branch, c call) object {
		var request struct {
			ConsumerID     string
			NextSnapshotID int64
		}
		if c.decode(&request); request.NextSnapshotID == 0 {
			remove(b.own, b.own.ConsumerPath(request.ConsumerID))
		} else {
			check(b.own.SetConsumer(background, request.ConsumerID, request.NextSnapshotID))
		}
		return object{}
	},
}

// onWire spells a snapshot otherwise than its file does, as a server that decodes it would.
func onWire(s *paimon.Snapshot) object {
	var fields map[string]json.RawMessage
	check(json.Unmarshal(s.Raw, &fields))
	wire := object{"watermark": nil}
	for key, value := range fields {
		if key != "tagCreateTime" && key != "tagTimeRetained" {
			wire[key] = value
		}
	}
	return wire
}
