<?xml version="1.0" encoding="UTF-8"?>
<!-- The jars of MOA, whose adaptive random forest the benchmarks run as a peer. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamlearn</groupId>
  <artifactId>moa-peer</artifactId>
  <version>1</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>nz.ac.waikato.cms.moa</groupId>
      <artifactId>moa</artifactId>
      <version>2024.07.0</version>
    </dependency>
  </dependencies>
</project>
