package oracle

// HDFSJar returns the program that runs Hadoop's mini cluster.
func HDFSJar() (string, error) { return buildProject("hdfs", "hdfs") }
