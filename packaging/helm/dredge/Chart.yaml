apiVersion: v2
name: dredge
description: Keeps the tables of an Apache Paimon warehouse compacted, expired and free of orphan files
type: application
version: 0.1.0
kubeVersion: ">=1.27.0-0"
