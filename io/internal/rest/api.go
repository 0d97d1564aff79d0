package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/lakedredge/dredge/io/store"
)

// maxPages stops a server that would page for ever.
const maxPages = 100_000

// Name identifies a branch of a table. Branch is empty for the main one.
type Name struct{ Database, Table, Branch string }

func (n Name) object() string {
	if n.Branch == "" {
		return n.Table
	}
	return n.Table + "$branch_" + n.Branch
}

func (n Name) String() string { return strconv.Quote(n.Database + "." + n.object()) }

func (n Name) path(rest string) string {
	return "/databases/" + Escape(n.Database) + "/tables/" + Escape(n.object()) + rest
}

func (c *Client) get(ctx context.Context, what, path string, reply any) error {
	return c.call(ctx, what, Request{Method: http.MethodGet, Path: path}, nil, reply)
}

// list returns the items under a field of each page. Unlike Java's client it goes on past an
// empty page, which a server gives that filters a page after cutting it.
func list[T any](ctx context.Context, c *Client, what, path, field string) (all []T, _ error) {
	r, seen := Request{Method: http.MethodGet, Path: path}, map[string]bool{}
	for range maxPages {
		var (
			page  map[string]json.RawMessage
			items []T
			next  string
		)
		if err := c.call(ctx, what, r, nil, &page); err != nil {
			return nil, err
		}
		rawItems, listed := page[field]
		rawNext, paged := page["nextPageToken"]
		// A server may leave out a null, but an object that has only other fields is no page.
		if !listed && !paged && len(page) > 0 || listed && json.Unmarshal(rawItems, &items) != nil || paged && json.Unmarshal(rawNext, &next) != nil {
			return nil, newError(nil, "%s: the REST catalog's reply has no list of %s", what, field)
		}
		if all = append(all, items...); next == "" || seen[next] && len(items) == 0 {
			return all, nil
		} else if seen[next] {
			break
		}
		seen[next], r.Query = true, map[string]string{"pageToken": next}
	}
	return nil, newError(nil, "%s: the REST catalog's pages do not end", what)
}

// Databases lists the databases.
func (c *Client) Databases(ctx context.Context) ([]string, error) {
	return list[string](ctx, c, "list the databases", "/databases", "databases")
}

// Tables lists the names in a database.
func (c *Client) Tables(ctx context.Context, database string) ([]string, error) {
	return list[string](ctx, c, fmt.Sprintf("list the tables of %q", database), "/databases/"+Escape(database)+"/tables", "tables")
}

// Table is the server's description of a table, or of a branch.
type Table struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Path string `json:"path"`
	// External says that the server knows only where the table is. Its writers commit by files.
	External bool  `json:"isExternal"`
	SchemaID int64 `json:"schemaId"`
	Schema   struct {
		Fields        json.RawMessage   `json:"fields"`
		PartitionKeys []string          `json:"partitionKeys"`
		PrimaryKeys   []string          `json:"primaryKeys"`
		Options       map[string]string `json:"options"`
	} `json:"schema"`
}

// TableDetails describes all of a database's tables, on a server that has the call.
func (c *Client) TableDetails(ctx context.Context, database string) ([]Table, error) {
	return list[Table](ctx, c, fmt.Sprintf("list the tables of %q", database), "/databases/"+Escape(database)+"/table-details", "tableDetails")
}

// Table describes one.
func (c *Client) Table(ctx context.Context, n Name) (t Table, err error) {
	err = c.get(ctx, "look up "+n.String(), n.path(""), &t)
	return t, err
}

// Token returns a table's storage settings, and when they expire: zero for never.
func (c *Client) Token(ctx context.Context, n Name) (settings map[string]string, expires time.Time, err error) {
	var reply struct {
		Token map[string]string
		// Java's client reads the first, and the OpenAPI file has the second.
		ExpiresAtMillis, ExpiresAt int64
	}
	err = c.get(ctx, "get a storage token for "+n.String(), n.path("/token"), &reply)
	if millis := cmp.Or(reply.ExpiresAtMillis, reply.ExpiresAt); millis > 0 {
		expires = time.UnixMilli(millis)
	}
	return reply.Token, expires, err
}

// snapshotOf checks the reply to a call for one snapshot. It gives nil if the server has none.
func snapshotOf(what, resource string, raw json.RawMessage, err error) (json.RawMessage, error) {
	if lacks(err, resource) {
		return nil, nil
	} else if err == nil && (len(raw) == 0 || raw[0] != '{') {
		err = newError(nil, "%s: the REST catalog's reply has no snapshot", what)
	}
	return raw, err
}

// Newest returns a branch's newest snapshot, or nil if nothing has been committed.
func (c *Client) Newest(ctx context.Context, n Name) (json.RawMessage, error) {
	var reply struct {
		Snapshot struct{ Snapshot json.RawMessage }
	}
	what := "read the newest snapshot of " + n.String()
	err := c.get(ctx, what, n.path("/snapshot"), &reply)
	return snapshotOf(what, "SNAPSHOT", reply.Snapshot.Snapshot, err)
}

// Snapshot returns one by its id, or nil.
func (c *Client) Snapshot(ctx context.Context, n Name, id int64) (json.RawMessage, error) {
	var reply struct{ Snapshot json.RawMessage }
	what := fmt.Sprintf("read snapshot %d of %s", id, n)
	err := c.get(ctx, what, n.path(fmt.Sprint("/snapshots/", id)), &reply)
	return snapshotOf(what, "SNAPSHOT", reply.Snapshot, err)
}

// Snapshots returns all of a branch's.
func (c *Client) Snapshots(ctx context.Context, n Name) ([]json.RawMessage, error) {
	return list[json.RawMessage](ctx, c, "list the snapshots of "+n.String(), n.path("/snapshots"), "snapshots")
}

// Branches lists a table's.
func (c *Client) Branches(ctx context.Context, n Name) ([]string, error) {
	return list[string](ctx, c, "list the branches of "+n.String(), n.path("/branches"), "branches")
}

// Tags lists a branch's.
func (c *Client) Tags(ctx context.Context, n Name) ([]string, error) {
	return list[string](ctx, c, "list the tags of "+n.String(), n.path("/tags"), "tags")
}

// Tag is a snapshot with a name. One with neither of the other fields is permanent.
type Tag struct {
	Snapshot      json.RawMessage `json:"snapshot"`
	CreatedMillis int64           `json:"tagCreateTime"`
	// Retained is a duration, in ISO 8601 or as in a table option.
	Retained string `json:"tagTimeRetained"`
}

// Tag returns one whose Snapshot is nil if there is none.
func (c *Client) Tag(ctx context.Context, n Name, tag string) (t Tag, err error) {
	what := fmt.Sprintf("read the tag %q of %s", tag, n)
	err = c.get(ctx, what, n.path("/tags/"+Escape(tag)), &t)
	t.Snapshot, err = snapshotOf(what, "TAG", t.Snapshot, err)
	return t, err
}

// CreateTag gives [store.ErrExists] if the name is taken. Retained is zero for a permanent tag.
func (c *Client) CreateTag(ctx context.Context, n Name, tag string, snapshot int64, retained time.Duration) error {
	body := map[string]any{"tagName": tag, "snapshotId": snapshot}
	if retained > 0 {
		body["timeRetained"] = fmt.Sprintf("%d ms", max(retained.Milliseconds(), 1))
	}
	err := c.call(ctx, fmt.Sprintf("create the tag %q of %s", tag, n), Request{Method: http.MethodPost, Path: n.path("/tags")}, body, nil)
	if Status(err) == http.StatusConflict {
		return fmt.Errorf("%w: %w", store.ErrExists, err)
	}
	return err
}

// DeleteTag takes one that is absent for deleted.
func (c *Client) DeleteTag(ctx context.Context, n Name, tag string) error {
	err := c.call(ctx, fmt.Sprintf("delete the tag %q of %s", tag, n), Request{Method: http.MethodDelete, Path: n.path("/tags/" + Escape(tag))}, nil, nil)
	if lacks(err, "TAG") {
		return nil
	}
	return err
}

// Consumers returns the id of the snapshot that each of a branch's consumers reads next.
func (c *Client) Consumers(ctx context.Context, n Name) (map[string]int64, error) {
	all, err := list[struct {
		ConsumerID   string
		NextSnapshot int64
	}](ctx, c, "list the consumers of "+n.String(), n.path("/consumers"), "consumers")
	next := map[string]int64{}
	for _, consumer := range all {
		next[consumer.ConsumerID] = consumer.NextSnapshot
	}
	return next, err
}

// ResetConsumer moves one, or deletes it if next is 0.
func (c *Client) ResetConsumer(ctx context.Context, n Name, id string, next int64) error {
	body := map[string]any{"consumerId": id}
	if next > 0 {
		body["nextSnapshotId"] = next
	}
	return c.call(ctx, fmt.Sprintf("reset the consumer %q of %s", id, n), Request{Method: http.MethodPost, Path: n.path("/consumers/reset")}, body, nil)
}

// Commit is a snapshot for the server to publish.
type Commit struct {
	TableID string `json:"tableId"`
	// BaseUUID is empty if the base was written before snapshots had one.
	BaseUUID   string          `json:"baseSnapshotUuid,omitempty"`
	Snapshot   json.RawMessage `json:"snapshot"`
	Statistics []Statistics    `json:"statistics"`
}

// Statistics are what a commit adds to a partition, which may be less than nothing.
type Statistics struct {
	Spec           map[string]string `json:"spec"`
	Rows           int64             `json:"recordCount"`
	Bytes          int64             `json:"fileSizeInBytes"`
	Files          int64             `json:"fileCount"`
	LastFileMillis int64             `json:"lastFileCreationTime"`
	TotalBuckets   int32             `json:"totalBuckets"`
}

// Commit reports whether the server published the snapshot.
func (c *Client) Commit(ctx context.Context, n Name, commit Commit) (published bool, _ error) {
	var reply struct{ Success *bool }
	if err := c.call(ctx, "commit to "+n.String(), Request{Method: http.MethodPost, Path: n.path("/commit")}, commit, &reply); err != nil {
		return false, err
	} else if reply.Success == nil {
		return false, newError(store.ErrUnavailable, "commit to %s: the REST catalog's reply does not say whether it succeeded", n)
	}
	return *reply.Success, nil
}
