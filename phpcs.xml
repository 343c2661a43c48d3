<?xml version="1.0"?>
<ruleset name="Kermes">
  <arg name="extensions" value="php"/>
  <file>ffi-c/php</file>
  <file>examples/social</file>
  <file>tests/php</file>
  <file>benches</file>
  <rule ref="PSR12"/>
  <!-- These are scripts, which declare functions and run them. -->
  <rule ref="PSR1.Files.SideEffects">
    <exclude-pattern>tests/*</exclude-pattern>
    <exclude-pattern>benches/*</exclude-pattern>
  </rule>
</ruleset>
