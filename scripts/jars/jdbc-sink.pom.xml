<?xml version="1.0" encoding="UTF-8"?>
<!-- Debezium's JDBC sink for Kafka Connect, which the benchmark measures rowfeed beside. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>rowfeed</groupId>
  <artifactId>jdbc-sink</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <!-- The latest of the line that the sink is built for. -->
    <hibernate.version>7.2.19.Final</hibernate.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>io.debezium</groupId>
      <artifactId>debezium-connector-jdbc</artifactId>
      <version>3.6.0.Final</version>
      <!-- Other databases' drivers, its tests' helpers, and what is named below or comes with Kafka. -->
      <exclusions>
        <exclusion><groupId>com.fasterxml.jackson.core</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>com.microsoft.sqlserver</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>com.mysql</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>com.oracle.database.jdbc</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>io.strimzi</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.apache.kafka</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.hibernate</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.hibernate.orm</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.mariadb.jdbc</groupId><artifactId>*</artifactId></exclusion>
        <exclusion><groupId>org.slf4j</groupId><artifactId>*</artifactId></exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.hibernate.orm</groupId>
      <artifactId>hibernate-core</artifactId>
      <version>${hibernate.version}</version>
    </dependency>
    <dependency>
      <groupId>org.hibernate.orm</groupId>
      <artifactId>hibernate-agroal</artifactId>
      <version>${hibernate.version}</version>
    </dependency>
    <dependency>
      <groupId>org.postgresql</groupId>
      <artifactId>postgresql</artifactId>
      <version>42.7.15</version>
    </dependency>
  </dependencies>
</project>
