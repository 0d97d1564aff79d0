package rewriting

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakedredge/dredge/internal/par"
	"github.com/lakedredge/dredge/io/datafile"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/io/table"
	"github.com/lakedredge/dredge/model/compaction"
)

// locate returns the folder of each of a task's files, and the one for outputs.
//
// Outputs always go beside an input, so whoever could read the inputs can read
// them. If the inputs are in several folders, Java's wins.
func (r *rewriter) locate(ctx context.Context, task compaction.Task) (dirs []string, outputDir string, err error) {
	if len(task.Files) == 0 {
		return nil, "", errors.New("the task has no files")
	}
	bucket := task.BucketID().Number
	dirs = make([]string, len(task.Files))
	err = par.Each(ctx, r.workers, len(dirs), func(ctx context.Context, i int) (err error) {
		name := task.Files[i].Name
		if dirs[i], err = r.locator.Find(ctx, table.Address{Partition: task.Partition, Bucket: bucket, Name: name}); errors.Is(err, store.ErrNotFound) {
			return &datafile.InputError{Path: store.Join(dirs[i], name), Err: fmt.Errorf("%w: %w", datafile.ErrDamaged, err)}
		}
		return err
	})
	if err != nil {
		return nil, "", err
	}
	preferred := append(r.locator.BucketDirs(task.Partition, bucket), dirs[0])
	return dirs, preferred[slices.IndexFunc(preferred, func(dir string) bool { return slices.Contains(dirs, dir) })], nil
}
